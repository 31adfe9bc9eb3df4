// Package version says what a binary was built from.
package version

import (
	"cmp"
	"runtime"
	"runtime/debug"
)

// release is set by scripts/release. Other builds take the version that Go records.
var release string

// Info describes a binary.
type Info struct {
	Version  string `json:"version"`
	Commit   string `json:"commit,omitempty"`
	Go       string `json:"go"`
	Platform string `json:"platform"`
	// Temporal is the version of the embedded server.
	Temporal string `json:"temporal,omitempty"`
}

// Read describes the running binary.
func Read() Info {
	info := Info{Version: release, Go: runtime.Version(), Platform: runtime.GOOS + "/" + runtime.GOARCH}
	build, ok := debug.ReadBuildInfo()
	if !ok {
		return info
	}
	info.Version = cmp.Or(release, build.Main.Version)
	for _, setting := range build.Settings {
		if setting.Key == "vcs.revision" {
			info.Commit = setting.Value
		}
	}
	for _, module := range build.Deps {
		if module.Path == "go.temporal.io/server" {
			info.Temporal = module.Version
		}
	}
	return info
}
