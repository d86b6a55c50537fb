// Package examples runs the programs in examples/ on real servers.
package examples
