package config

import (
	"crypto/rand"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// This file is for a command that uses a node which may have been started by another.

// StartedForHost is set in the environment of a node that another command starts.
const StartedForHost = "AGENTTX_STARTED_FOR_HOST"

// Given reports whether Load found a setting in a flag, a variable or the file.
func (s Settings) Given(name string) bool { return slices.Contains(s.given, name) }

// Shown has each setting by its flag's name, and of a token only whether it is set.
func (s Settings) Shown() map[string]string {
	shown := map[string]string{}
	for _, def := range s.definitions() {
		shown[def.name] = def.value.String()
	}
	for name, token := range map[string]string{"token": s.Token, "approver-token": s.ApproverToken} {
		shown[name] = ""
		if token != "" {
			shown[name] = "set"
		}
	}
	return shown
}

// CheckRunning names the settings that were given and that a running node, which shows these, does not have.
func (s Settings) CheckRunning(running map[string]string) error {
	ofTheCaller := []string{"listen-addr", "token", "tls-ca", "fs-root", "log-level", "log-format"}
	var lacks []string
	shown := s.Shown()
	for _, name := range s.given {
		samePath := filepath.IsAbs(shown[name]) && followLinks(shown[name]) == followLinks(running[name])
		if shown[name] != running[name] && !samePath && !slices.Contains(ofTheCaller, name) {
			lacks = append(lacks, fmt.Sprintf("--%s %q, not %q", name, running[name], shown[name]))
		}
	}
	if lacks == nil {
		return nil
	}
	return fmt.Errorf("the node at %s runs with %s: end it with agenttx stop, or give this one its own --listen-addr and --data-dir", s.ListenAddr, strings.Join(lacks, "; "))
}

// NewOwnerKey writes a secret that only the node's own user can read.
func (s Settings) NewOwnerKey() (key string, err error) {
	if key = s.OwnerKey(); key != "" {
		return key, nil
	}
	key = rand.Text()
	return key, os.WriteFile(filepath.Join(s.DataDir, OwnerKeyFile), []byte(key), 0o600)
}

// OwnerKey is that secret, or empty for a user who cannot read it.
func (s Settings) OwnerKey() string {
	key, _ := os.ReadFile(filepath.Join(s.DataDir, OwnerKeyFile))
	return string(key)
}
