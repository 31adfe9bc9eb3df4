package yamltree

import (
	"bytes"
	"fmt"
	"regexp"
	"strconv"
)

var (
	libraryError = regexp.MustCompile(`(?s)^(?:yaml: )?(?:line (\d+): )?(.*)`)
	// countsFromZero are the library's errors whose line is one too low.
	countsFromZero = regexp.MustCompile(`^did not find expected (key|node content|'[,-]')`)
)

// slips are common causes that the library's messages do not name.
var slips = []struct {
	message, text *regexp.Regexp
	advice        string
}{
	{regexp.MustCompile(`expected ','`), regexp.MustCompile(`(?m)[\[{]([^"'\n]|"[^"\n]*")*\$\{`), "inside {…} or […], a ${…} template needs quotes"},
	{regexp.MustCompile(`token|tab`), regexp.MustCompile(`(?m)^ *\t`), "indent with spaces, not tabs"},
	{regexp.MustCompile(`token`), regexp.MustCompile("(?m)^```"), "remove the lines with ```"},
	{regexp.MustCompile(``), regexp.MustCompile(`(?m)(^ *|[:-])\x{A0}`), "it has a no-break space, as text copied from a web page does"},
}

// Explain finds the line, or 0, and the cause of the YAML library's error about text.
func Explain(err error, text []byte) (line int, cause string) {
	m := libraryError.FindStringSubmatch(err.Error())
	line, _ = strconv.Atoi(m[1])
	cause = m[2]
	if countsFromZero.MatchString(cause) {
		line++
	}
	for _, slip := range slips {
		if at := slip.text.FindIndex(text); at != nil && slip.message.MatchString(cause) {
			line, cause = bytes.Count(text[:at[0]], []byte("\n"))+1, cause+"; "+slip.advice
			break
		}
	}
	return line, cause
}

func syntaxError(path string, err error, text []byte) error {
	line, cause := Explain(err, text)
	if line > 0 {
		path += ":" + strconv.Itoa(line)
	}
	return fmt.Errorf("%s: not valid YAML: %s", path, cause)
}
