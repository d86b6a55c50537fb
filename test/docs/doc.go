// Package docs checks the manual against the code.
package docs
