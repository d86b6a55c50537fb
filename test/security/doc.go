// Package security tests TLS, SASL and ZooKeeper's authentication and ACLs on real
// secured servers, through the library and through the commands.
package security
