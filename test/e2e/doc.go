// Package e2e tests the real agenttx binary from outside, through its API and through Temporal.
package e2e
