//go:build !unix

package backup

func handBack(string) error { return nil }
