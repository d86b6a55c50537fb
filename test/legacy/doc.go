// Package legacy tests this module's members in live groups of the clients that
// they replace.
//
// The tests tagged "integration" are quick. "make legacy" adds those tagged
// "legacy", which start old brokers and need Java 8, a JDK and Node.js. The
// legacy clients come from their package registries, into the user's cache
// folder, and are driven by the small programs in testdata.
package legacy
