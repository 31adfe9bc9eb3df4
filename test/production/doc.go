// Package production tests the real binary as an operator runs it: with a
// token and TLS, on a shared cluster, stopped, backed up and restored.
package production
