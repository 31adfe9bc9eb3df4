//go:build !unix

package mcptool

import "os/exec"

func killAsGroup(*exec.Cmd) {}
