// Package stores tests the offset stores on real servers, and moving a group between them.
package stores
