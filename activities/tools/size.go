package tools

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/agenttx-go/agenttx/internal/jsonval"
)

// maxDigits bounds a number's length and its exponent. The library writes each number out in full to compare it.
const maxDigits = 5000

// hasOutsizeNumber looks through a decoded value.
func hasOutsizeNumber(value any) bool {
	switch value := value.(type) {
	case map[string]any:
		for _, field := range value {
			if hasOutsizeNumber(field) {
				return true
			}
		}
	case []any:
		return slices.ContainsFunc(value, hasOutsizeNumber)
	case json.Number:
		exponent := 0
		if at := strings.IndexAny(string(value), "eE"); at >= 0 {
			exponent, _ = strconv.Atoi(string(value[at+1:])) // too large a one gives the largest int
		}
		return len(value) > maxDigits || exponent > maxDigits || exponent < -maxDigits
	}
	return false
}

// CheckSchemaSize refuses a schema that would be slow to compile. Compiling cannot
// be stopped, and takes the square of the number of subschemas and of their paths' lengths.
func CheckSchemaSize(text json.RawMessage) error {
	const maxSubschemas, maxPathBytes = 5000, 2 << 20
	if jsonval.TooDeep(text) {
		return fmt.Errorf("the schema is nested deeper than the limit of %d", jsonval.MaxDepth)
	}
	count, pathBytes := 0, 0
	for node := range jsonval.Parse(text).Walk() {
		if !node.IsObject() && node.Raw() != "true" && node.Raw() != "false" {
			continue
		}
		count++
		for _, name := range node.Path {
			pathBytes += len(name)
		}
	}
	if count > maxSubschemas {
		return fmt.Errorf("the schema has %d objects and booleans, and the limit is %d", count, maxSubschemas)
	}
	if pathBytes > maxPathBytes {
		return errors.New("the paths to the schema's parts add up to more than the limit of 2 MiB")
	}
	return nil
}
