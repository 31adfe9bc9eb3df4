package hints

import (
	"slices"
	"strconv"
	"strings"

	"github.com/agenttx-go/agenttx/internal/lazy"
)

// libraryStatus is how aiohttp, httpx and requests word a status, whatever its reason phrase.
var libraryStatus = lazy.Regexp(`\b([2-5]\d\d), message=|(?:Server error|Client error|Redirect response) '([345]\d\d) |\b([45]\d\d) (?:Client|Server) Error`)

// Status returns the HTTP status that the text of an error tells of, or 0.
func Status(errorText string) int {
	for _, cause := range causes(window(plain(errorText))) {
		if found := libraryStatus().FindStringSubmatch(cause); found != nil {
			status, _ := strconv.Atoi(strings.Join(found[1:], ""))
			return status
		}
		f := readFacts(cause)
		category := f.diagnose().category
		if f.status != 0 && (!f.statusQuoted || !slices.Contains(causedByArguments, category)) {
			return f.status
		}
		if category != Unknown {
			break // a status further on is that of an error that was dealt with
		}
	}
	return 0
}
