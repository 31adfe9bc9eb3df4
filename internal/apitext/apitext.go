// Package apitext fits any text into a string field of the API, which must be UTF-8.
package apitext

import "strings"

// Clip cuts text after so many bytes, and marks what is not UTF-8.
func Clip(text string, limit int) string {
	return strings.ToValidUTF8(text[:min(len(text), limit)], "\uFFFD")
}
