package hints

import "strings"

const maxRunes = 240

// New makes a hint from a sentence, for a failure whose cause is known.
func New(category Category, key, value, sentence string) Hint {
	text := []rune("Hint: " + strings.Join(strings.Fields(sentence), " "))
	if len(text) > maxRunes {
		text = append(text[:maxRunes-1], '…')
	}
	return Hint{Text: string(text), Category: category, Key: key, Value: value}
}
