package hints

import (
	"slices"
	"strconv"
	"strings"

	"github.com/agenttx-go/agenttx/internal/lazy"
)

const (
	// maxNesting is how often an error may be wrapped in the message of another.
	maxNesting = 3
	// maxLineBytes and maxLines bound the text that patterns are tried on.
	maxLineBytes = 1024
	maxLines     = 24
)

// facts is what one error states, whatever its form.
type facts struct {
	// prose is the text around any structured body, and messages are the
	// sentences in it, the most specific first.
	prose, messages []string
	codes           []string
	status          int
	// statusQuoted is set when the status may be a value that the error quotes.
	statusQuoted bool
	key, value   string
	retryAfter   string
}

// role is what a field of a structured error is for.
type role int

const (
	other role = iota
	codeRole
	messageRole
	keyRole
	valueRole
	// echoRole fields repeat the request or describe the program.
	echoRole
)

var roles = index(map[role]string{
	codeRole: `code errorcode errcode sqlstate errno number type errortype keyword kind status statuscode httpstatus
		httpstatuscode codename tag rule issue category`,
	messageRole: `message msg messages detail details title description errordescription errormessage errormessages errormsg
		errmsg error errors err text reason sqlmessage desc defaultmessage body data cause nonfielderrors formerrors errorsummary`,
	keyRole: `field fieldname fields param parameter pointer path loc instancepath datapath property propertyname propertypath attribute
		column columnname missingproperty additionalproperty argument key keys target`,
	valueRole: `input value rejectedvalue invalidvalue`,
	echoRole: `request config headers args command parameters sql query stack trace stacktrace locations original instance
		ctx schema parentschema variables url links values allowedvalues options expected warnings`,
})

var (
	bodyStart = lazy.Regexp(`(?:\[\s*)?\{(?:\s|\\n)*(?:\\?["'][^"'\n]{1,64}["']|[\w$]+) ?:`)
	// echoed marks validators that print the rejected data, which is no error body.
	echoed     = lazy.Regexp(`(?m)^  [^"\s].*, input_value=|^Failed validating `)
	fieldPath  = lazy.Regexp(`^[#$/.]*[\pL_][\pL\pN_$./\[\]-]*$`)
	retryAfter = lazy.Regexp(`(?im)^(?:< )?retry-after: (\d+)$`)
	statusText = lazy.Regexp(`(?im)\bHTTP(?:/[\d.]+|Error| Error| status| code)?[ :(]+([1-5]\d\d)\b|` +
		`\b(?:status|response)[ _]?(?:code)?(?: was| of| is)?[ :=(\[]+([345]\d\d)\b|` +
		`\b(?:returned(?: error:)?|responded(?: with)?|answered|error code:|googleapi: Error|failed with|->) \(?([45]\d\d)(?:$|[:,.)]| [^a-z]| for)|` +
		`\b([345]\d\d)[ :(-]+(?:Client Error|Server Error|Bad Request|Unauthorized|Payment Required|Forbidden|Not Found|Method Not|Not Acceptable|` +
		`Request Time|Conflict|Gone|Precondition|(?:Request Entity|Payload|Content) Too|Unsupported Media|Unprocessable|Locked|Too Many Req|` +
		`Internal Server|Not Implemented|Bad Gateway|Service (?:Temporarily )?Unavailable|Gateway Time|Moved Perm|Temporary Redirect)|` +
		`(?:^|\b(?:Runtime|API ?|HTTP\w*)?(?:Error|Exception): |://\S+ )([45]\d\d)(?::|\s*$|\s+[{\[<])|(?:error|failed): ([45]\d\d) (?-i:[A-Z][a-z])|(?:error|failed) \(([45]\d\d)\)|\[Errno ([45]\d\d)\]`)
)

func readFacts(text string) facts {
	var f facts
	f.prose = f.read(text, 0)
	prose := strings.Join(f.prose, "\n")
	// The status that the client saw outranks one that the body claims.
	for _, where := range []string{strings.Join(f.messages, "\n"), prose} {
		if found := statusText().FindStringSubmatch(where); found != nil && (f.status == 0 || where == prose) {
			f.status, _ = strconv.Atoi(strings.Join(found[1:], ""))
			f.statusQuoted = strings.IndexByte(`"'(`, byteAt(where, strings.Index(where, found[0])-1)) >= 0
		}
	}
	if found := retryAfter().FindStringSubmatch(prose); found != nil {
		f.retryAfter = found[1]
	}
	return f
}

// read takes in the structured bodies in text and returns the lines around them.
func (f *facts) read(text string, nesting int) (lines []string) {
	var prose strings.Builder
	for isEcho := echoed().MatchString(text); !isEcho && nesting < maxNesting; {
		start := bodyStart().FindStringIndex(text)
		if start == nil {
			break
		}
		before, body := text[:start[0]], text[start[0]:]
		parser, after := literalParser{text: body}, ""
		if from, to, ok := quotedAt(text, max(start[0]-1, 0)); ok && strings.Contains(text[start[0]:start[1]], `\"`) {
			parser.text, after = unescape(text[from:to]), text[to:]
		}
		known := f.count()
		f.walk(parser.value(0, "{["), nesting)
		prose.WriteString(before)
		if known == f.count() {
			prose.WriteString(parser.text[:parser.at])
		}
		text = parser.text[parser.at:] + after
	}
	for line := range strings.Lines(withoutMarkup(prose.String() + text)) {
		line = strings.TrimRight(line, " \t\r\n")
		if strings.Trim(line, " \t{}[]\"',") != "" {
			lines = append(lines, clipBytes(line, maxLineBytes))
		}
	}
	return bothEnds(lines)
}

func (f *facts) count() int { return len(f.messages) + len(f.codes) }

func bothEnds(lines []string) []string {
	if len(lines) <= maxLines {
		return lines
	}
	return slices.Concat(lines[:maxLines/2], lines[len(lines)-maxLines/2:])
}

// walk reads an object's nested errors before its own fields, and of a list
// only the first, so that key, value and message belong together.
func (f *facts) walk(n node, nesting int) {
	if len(n.children) > 0 && n.children[0].name == "" {
		f.walk(n.children[0], nesting)
		return
	}
	if len(n.children) == 0 {
		f.addMessage(n.text, nesting)
		return
	}
	for _, child := range n.children {
		role := roles()[squash(child.name)]
		switch {
		case len(child.children) == 0:
		case f.key == "" && isComplaint(n, child):
			f.key = child.name
			f.walk(child, nesting)
		case f.key == "" && (role == messageRole || role == other && child.scalar() == ""):
			known := f.count()
			f.walk(child, nesting)
			if f.key == "" && f.count() > known && n.listsFields() {
				f.key = child.name
			}
		}
	}
	hadKey := f.key != ""
	// A title is the same for every problem of its type.
	for _, titles := range []bool{false, true} {
		for _, child := range n.children {
			if titles == (child.name == "title") {
				f.addField(n, child, nesting)
			}
		}
	}
	if !hadKey && (f.key != "" || n.has("code")) {
		f.value = n.field(valueRole).text
	}
}

func (n node) has(names ...string) bool {
	return slices.ContainsFunc(n.children, func(child node) bool { return slices.Contains(names, child.name) })
}

func (n node) field(want role) node {
	for _, child := range n.children {
		if roles()[squash(child.name)] == want {
			return child
		}
	}
	return node{}
}

// isComplaint recognises {"email": ["is taken"]} and {"errors": {"email": "is taken"}}.
func isComplaint(parent, child node) bool {
	name, said := squash(child.name), child.scalar()
	switch role := roles()[name]; {
	case !strings.Contains(said, " ") && !strings.EqualFold(said, "required"):
		return false
	case len(child.children) == 0:
		return role == other && parent.listsFields()
	case role == keyRole:
		return strings.Count(said, " ") > 1
	default:
		return role != messageRole && role != echoRole || name == "title" || name == "description" || name == "url"
	}
}

// listsFields reports whether n holds errors under the names of their fields.
func (n node) listsFields() bool {
	holders := []string{"errors", "fielderrors", "fields", "validationerrors", "details", "message", "messages"}
	return slices.Contains(holders, squash(n.name)) && n.field(messageRole).name == "" && n.field(codeRole).name == ""
}

func (f *facts) addField(parent, field node, nesting int) {
	name := squash(field.name)
	role, isSentence := roles()[name], strings.Contains(field.text, " ")
	switch {
	case name == "retryafter":
		f.retryAfter = field.text
	case f.key == "" && len(field.children) == 0 && isComplaint(parent, field):
		f.key = field.name
		f.addMessage(field.text, nesting)
	case role == codeRole && isSentence, role == messageRole && len(field.children) == 0:
		f.addMessage(field.text, nesting)
		if !isSentence {
			f.addCode(parent, field.text)
		}
	case role == codeRole, name == "name" && strings.HasSuffix(field.text, "Error"):
		f.addCode(parent, field.scalar())
	case f.key != "":
	case role == keyRole && (name != "path" || !isLocation(parent, field)),
		name == "name" && parent.field(messageRole).name == "reason":
		f.key = pathOf(field)
	}
}

// isLocation tells the path of a file, a request or a GraphQL result from that of a field.
func isLocation(parent, path node) bool {
	return strings.Contains(path.text, "/") || parent.has("syscall", "locations", "extensions")
}

func pathOf(field node) string {
	path := field.text
	// A list is the parts of one path, or under a plural name several fields.
	for _, part := range field.children {
		path += "." + part.text
		if strings.HasSuffix(field.name, "s") || field.name == "target" {
			break
		}
	}
	if field.name == "loc" {
		path = strings.TrimPrefix(path, ".body")
	}
	if name := LastName(path); fieldPath().MatchString(name) {
		return name
	}
	return ""
}

func (f *facts) addCode(parent node, code string) {
	number, err := strconv.Atoi(code)
	switch {
	case code == "" || len(f.codes) >= maxLines:
	case err == nil && number >= 400 && number <= 599:
		f.status = number
	case err == nil && number > 0 && number < len(grpcCodes) && parent.has("details"):
		f.codes = append(f.codes, grpcCodes[number])
	default:
		f.codes = append(f.codes, clipBytes(code, maxFieldBytes))
	}
}

func (f *facts) addMessage(text string, nesting int) {
	if text == "" || len(f.messages) >= maxLines {
		return
	}
	lines := f.read(strings.Join(causes(text), "\n"), nesting+1)
	f.messages = append(f.messages, lines...)
}
