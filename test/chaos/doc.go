// Package chaos runs groups of real member processes through a seeded series of
// faults, and has package checker judge what was recorded. Its tests carry the build
// tag chaos; docs/guarantees.md describes them.
package chaos
