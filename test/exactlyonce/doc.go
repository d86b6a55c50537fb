// Package exactlyonce tests Consumer.Transform on real servers.
package exactlyonce
