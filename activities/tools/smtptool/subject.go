package smtptool

import (
	"encoding/base64"
	"slices"
	"strings"
	"unicode/utf8"
)

const (
	// foldAt is the length that a header's lines should keep to, and maxWordBytes the one that they must.
	foldAt       = 76
	maxWordBytes = 998 - len("Subject: ")
	// chunkBytes fit the first line once they are encoded.
	chunkBytes = 39
)

// subjectHeader folds a subject. go-mail leaves a long word on one line, which servers refuse or cut.
func subjectHeader(subject string) string {
	words := strings.Fields(subject)
	if slices.ContainsFunc(words, needsEncoding) {
		words = encodedWords(strings.Join(words, " "))
	}
	var header strings.Builder
	column := len("Subject:")
	for i, word := range words {
		if i > 0 {
			if column+1+len(word) > foldAt {
				header.WriteString("\r\n")
				column = 0
			}
			header.WriteByte(' ')
		}
		header.WriteString(word)
		column += 1 + len(word)
	}
	return header.String()
}

func needsEncoding(word string) bool {
	return len(word) > maxWordBytes || strings.Contains(word, "=?") || strings.ContainsFunc(word, func(r rune) bool { return r < ' ' || r > '~' })
}

// encodedWords is text by RFC 2047, whose words join without a space. The mime package will not encode ASCII.
func encodedWords(text string) (words []string) {
	for text != "" {
		end := min(chunkBytes, len(text))
		for end > 1 && end < len(text) && !utf8.RuneStart(text[end]) {
			end--
		}
		words, text = append(words, "=?UTF-8?b?"+base64.StdEncoding.EncodeToString([]byte(text[:end]))+"?="), text[end:]
	}
	return words
}
