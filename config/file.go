package config

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"maps"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/viper"
	"go.yaml.in/yaml/v3"

	"github.com/agenttx-go/agenttx/internal/spelling"
	"github.com/agenttx-go/agenttx/internal/textfile"
	"github.com/agenttx-go/agenttx/internal/yamltree"
)

// readFile returns the values in a settings file, under their flags' names.
func readFile(file string, definitions []definition) (map[string]any, error) {
	text, err := textfile.Read(file)
	if err != nil {
		return nil, fmt.Errorf("cannot read the --config file: %w", err)
	}
	written, err := decode(text, strings.ToLower(strings.TrimPrefix(filepath.Ext(file), ".")))
	if err != nil {
		return nil, fmt.Errorf("%s: %s", file, strings.Join(strings.Fields(err.Error()), " "))
	}

	values := map[string]any{}
	keyOf := map[string]string{}
	for _, key := range slices.Sorted(maps.Keys(written)) {
		i := slices.IndexFunc(definitions, func(d definition) bool { return fold(d.name) == fold(key) })
		if i < 0 {
			return nil, fmt.Errorf("%s: %.100q is not a setting: %s", file, key, suggest(key, definitions))
		}
		def := definitions[i]
		if earlier, twice := keyOf[def.name]; twice {
			return nil, fmt.Errorf("%s: %q and %q are the same setting: remove one", file, earlier, key)
		}
		keyOf[def.name] = key

		switch written[key].(type) {
		case nil:
			continue
		case string:
		case bool, int64, float64:
			// As text, a number may no longer be what was written.
			if kind := def.value.kindName(); kind == "string" || kind == "path" {
				return nil, fmt.Errorf("%s in %s: the value must be text: put it in quotes", def.name, file)
			}
		default:
			if def.value.kindName() != listKind {
				return nil, fmt.Errorf("%s in %s: the value must be one number or text: put text in quotes", def.name, file)
			}
			joined, ok := joinList(written[key])
			if !ok {
				return nil, fmt.Errorf("%s in %s: the value must be a number or text, or a list of them", def.name, file)
			}
			written[key] = joined
		}
		values[def.name] = written[key]
	}
	return values, nil
}

// joinList writes a file's list as a flag would have it.
func joinList(written any) (joined string, ok bool) {
	var items []string
	switch list := written.(type) {
	case yaml.Node:
		ok = len(list.Content) <= maxKeys && list.Decode(&items) == nil
	case []any:
		for _, item := range list {
			switch item := item.(type) {
			case string, int64:
				items = append(items, fmt.Sprint(item))
			case float64:
				items = append(items, strconv.FormatFloat(item, 'f', -1, 64))
			default:
				return "", false
			}
		}
		ok = true
	}
	return strings.Join(items, ","), ok
}

func suggest(key string, definitions []definition) string {
	var names []string
	for _, def := range definitions {
		names = append(names, def.name)
	}
	if name, found := spelling.Nearest(key, names); found {
		return fmt.Sprintf("did you mean %q?", name)
	}
	return "the keys are the flags that `agenttx serve --help` lists"
}

// fold makes data-dir, data_dir, DATA_DIR and dataDir one key.
func fold(key string) string {
	return strings.NewReplacer("-", "", "_", "", " ", "").Replace(strings.ToLower(key))
}

// decode reads JSON and TOML by their extension, and anything else as YAML.
func decode(text []byte, extension string) (map[string]any, error) {
	if extension != "json" && extension != "toml" {
		return decodeYAML(text)
	}
	values := map[string]any{}
	decoder, err := viper.NewCodecRegistry().Decoder(extension)
	if err == nil && len(bytes.TrimSpace(text)) > 0 {
		err = decoder.Decode(text, values)
	}
	if err != nil {
		return nil, fmt.Errorf("this is not valid %s: %w", strings.ToUpper(extension), err)
	}
	return values, nil
}

const maxKeys = 100

// decodeYAML keeps each value as it was written, where Viper's decoder would
// read 010 as 8 and ignore all that follows a line of three dashes.
func decodeYAML(text []byte) (map[string]any, error) {
	values := map[string]any{}
	for documents := yaml.NewDecoder(bytes.NewReader(text)); ; {
		var document map[string]yaml.Node
		if err := documents.Decode(&document); errors.Is(err, io.EOF) {
			return values, nil
		} else if err != nil {
			line, cause := yamltree.Explain(err, text)
			if line > 0 {
				cause = fmt.Sprintf("line %d: %s", line, cause)
			}
			return nil, fmt.Errorf("this is not YAML with a `name: value` on each line: %s", cause)
		}
		if len(values) > 0 && len(document) > 0 {
			return nil, errors.New("a line of --- starts a second document: remove it")
		}
		// Each alias is decoded anew.
		if len(document) > maxKeys {
			return nil, fmt.Errorf("it has %d keys, which is more than there are settings", len(document))
		}
		for key, node := range document {
			var text *string
			switch err := node.Decode(&text); {
			case err != nil:
				values[key] = node
			case text == nil:
				values[key] = nil
			default:
				values[key] = *text
			}
		}
	}
}
