package builtin

import (
	"io/fs"
	"path"
	"regexp"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/agenttx-go/agenttx/activities/folder"
	"github.com/agenttx-go/agenttx/activities/hints"
	"github.com/agenttx-go/agenttx/activities/tools"
	"github.com/agenttx-go/agenttx/internal/jsonval"
)

func search(r request) ([]byte, error) {
	const maxRunes = 300
	pattern, glob := r.arg("pattern"), r.arg("glob")
	wanted, err := regexp.Compile("(?m)" + pattern.Text())
	if err != nil {
		return nil, pattern.refuse(hints.InvalidValue, "The pattern is no regular expression: %v. Put a backslash before a character that is meant as it stands.", strings.Replace(err.Error(), "(?m)", "", 1))
	} else if glob.IsString() && !doublestar.ValidatePattern(glob.Text()) {
		return nil, glob.refuse(hints.InvalidValue, "The glob %s is malformed. Write one such as *.go or src/**/*.ts.", glob)
	}
	start, err := r.box.locate(r.arg("path"))
	if err != nil {
		return nil, err
	}
	page := newPage(r)
	err = folder.Walk(r.box.root, start, func(name string) error {
		if err := r.ctx.Err(); err != nil {
			return err
		} else if glob.IsString() && !doublestar.MatchUnvalidated(glob.Text(), name) && !doublestar.MatchUnvalidated(glob.Text(), path.Base(name)) {
			return nil
		}
		file, _ := r.box.read(name, tools.MaxResultBytes) // one that is too large, or closed to us, has no match
		text := strings.ReplaceAll(styleOf(file.Contents).decode(file.Contents), "\r\n", "\n")
		if strings.ContainsRune(text, 0) || !wanted.MatchString(text) {
			return nil
		}
		number := 0
		for line := range strings.Lines(text) {
			number++
			at := wanted.FindStringIndex(strings.TrimSuffix(line, "\n"))
			if at == nil {
				continue
			} else if utf8.RuneCountInString(line) > maxRunes {
				line = strings.ToValidUTF8(line[max(at[0]-maxRunes/3, 0):min(at[0]+maxRunes, len(line))], "")
			}
			item := jsonval.Object("path", jsonval.Quote(name), "line", strconv.Itoa(number), "text", jsonval.Quote(strings.TrimSuffix(line, "\n")))
			if !page.add("path", jsonval.Quote(name), item) {
				return fs.SkipAll
			}
		}
		return nil
	})
	return jsonval.Object("items", "["+strings.Join(page.items, ",")+"]", "more", strconv.FormatBool(page.more)), err
}
