package hints

import (
	"cmp"
	"regexp"
	"strings"
	"sync"
	"unicode"

	"github.com/agenttx-go/agenttx/internal/lazy"
)

// databaseCodes are SQLSTATEs and the numbers of MySQL, MongoDB and Prisma. They
// decide the category in whatever language the server words its messages.
var databaseCodes = index(map[Category]string{
	ForeignKeyViolation: `23503 23001 1216 1217 1451 1452 P2003`,
	UniqueViolation:     `23505 1062 1586 11000 P2002`,
	NotNullViolation:    `23502 1048 1364 P2011`,
	CheckViolation:      `23514 3819 4025`,
	MissingSchemaObject: `42P01 42703 42883 42704 3D000 3F000 42S02 42S22 1049 1054 1146 1305 P2021 P2022`,
	MissingRecord:       `P0002 P2025`,
	InvalidValue:        `22001 22003 22007 22008 22023 22P02 42601 42804 42702 428C9 1064 1136 1264 1265 1292 1366 1406 P2000`,
	Conflict:            `40001 40P01 55P03 23P01 42P07 42701 1050 1205 1213 P2034`,
	PermissionDenied:    `42501 25006 1044 1142 1143 1227 1290 1792`,
	Authentication:      `28000 28P01 1045 1698`,
	Timeout:             `57014 25P03 1969 3024 P2024`,
	ConnectionFailure:   `08000 08001 08003 08004 08006 08S01 53300 57P01 57P02 57P03 1040 2002 2003 2005 2006 2013 P1001`,
})

// namedCodes are codes and exception types, in lower case without separators or
// "Error" and "Exception". One that reads as a phrase (user_not_found,
// ReadTimeout) needs no entry. Those of InvalidValue yield to a message that says more.
var namedCodes = index(map[Category]string{
	UniqueViolation:     `taken uniqueviolation uniqueconstraint sequelizeuniqueconstraint duplicatekey`,
	MissingSchemaObject: `undefinedtable undefinedcolumn undefinedfunction nosuchtable nosuchcolumn`,
	MissingRecord:       `resourcemissing noresultfound nosuchkey nosuchbucket nosuchelement nogroup noscript emptyresultdataaccess doesnotexist`,
	MissingArgument:     `missing required anyrequired blank notblank notnull missingfield parametermissing valueerrormissing`,
	MissingKey:          `key keynotfound notpresent missingresource nosection nooption`,
	NullReference:       `nullpointer nullreference`,
	InvalidValue: `value illegalargument argument validation zod numberformat datetimeparse parseint parsefloat parsebool parsechar addrparse tryfromint utf8 fromutf8 uri urisyntax malformedurl
		tomldecode badzipfile zoneinfonotfound data invalidtextrepresentation invaliddigit
		baduserinput outofrange range unicodedecode unicodeencode invalidoperation classcast wrongtype eisdir enotdir einval
		enametoolong isadirectory notadirectory toosmall toobig enum minimum maximum minlength maxlength pattern format
		additionalproperties unrecognizedkeys -32602 -32600`,
	Conflict: `aborted failedprecondition eexist enotempty ebusy fileexists filealreadyexists directorynotempty watch staledata optimisticlock
		concurrentmodification conditionalcheckfailed sqlitebusy locknotavailable locknotowned busygroup busykey idempotency versionconflictengine`,
	PermissionDenied: `eacces eperm erofs permission noperm readonly insufficientprivilege security`,
	FileNotFound:     `enoent filenotfound nosuchfile`,
	RateLimited:      `resourceexhausted slowdown provisionedthroughputexceeded requestlimitexceeded`,
	Authentication: `noauth wrongpass invalidauth notauthed invalidgrant invalidclient invalidaccesskeyid signaturedoesnotmatch
		jsonwebtoken accountinactive`,
	HTTPServerError: `internal internalserver serviceunavailable overloaded dataloss`,
	Timeout:         `etimedout esockettimedout timeout abort querycanceled`,
	ConnectionFailure: `unavailable econnrefused econnreset enotfound eaiagain ehostunreach enetunreach epipe underrsocket connect
		connection apiconnection unknownhost unresolvedaddress noroutetohost gai remoteprotocol remotedisconnected chunkedencoding
		incompleteread ssl sslhandshake proxy closedchannel communications clusterdown adminshutdown maxretriesperrequest`,
	MalformedJSON: `jsondecode jsonparse jsonsyntax jsoneof jsoninvalid -32700`,
	UnknownTool:   `-32601`,
	// Faults of the program itself, which only read like another category.
	Unknown: `modulenotfound errmodulenotfound import classnotfound noclassdeffound unimplemented`,
})

// grpcCodes are in the order of their numbers.
var grpcCodes = strings.Fields(`OK Canceled Unknown InvalidArgument DeadlineExceeded NotFound AlreadyExists PermissionDenied
	ResourceExhausted FailedPrecondition Aborted OutOfRange Unimplemented Internal Unavailable DataLoss Unauthenticated`)

var statuses = map[int]Category{
	401: Authentication, 403: Authentication, 404: MissingRecord, 407: Authentication, 408: Timeout,
	409: Conflict, 410: MissingRecord, 412: Conflict, 423: Conflict, 429: RateLimited,
}

var (
	databaseCode = lazy.Regexp(`(?im)SQLSTATE[ :=\[]+(\w{5})\b|^(?:\S+ )?ERROR: +(\d\d\w{3}): |\bError (\d{4})(?: \(\w{5}\))?(?::| at line)|` +
		`(?:Error:|\)) \((\d{4}), ["']|\bpq: .*\((\d\d\w{3})\)$`)
	// proseCode finds codes among words: a type's name, a gRPC status, or a shouted constant.
	proseCode = lazy.Regexp(`(?m)(?:^|[^\w'"/` + "`" + `])(?:([A-Z]\w*(?:Error|Exception))\b|(?:code = |Code: |kind: |MCP error )(-?\w+)|` +
		`((?:E|NO|WRONG|BUSY)[A-Z_]{3,}|READONLY|CLUSTERDOWN)\b|([A-Z][A-Z_]{4,})(?:[:)\]]|$)|([A-Z][a-z]+(?:[A-Z][a-z]+)+)(?:: |\)|$))|^([a-z]+(?:_[a-z]+)+)$`)
)

// index turns lists of words into a look-up by squashed word, on first use.
func index[K comparable](table map[K]string) func() map[string]K {
	return sync.OnceValue(func() map[string]K {
		byWord := map[string]K{}
		for key, list := range table {
			for word := range strings.FieldsSeq(list) {
				byWord[squash(word)] = key
			}
		}
		return byWord
	})
}

func submatches(pattern func() *regexp.Regexp, text string) []string {
	var all []string
	for _, found := range pattern().FindAllStringSubmatch(text, maxLines) {
		all = append(all, strings.Join(found[1:], ""))
	}
	return all
}

func byDatabaseCode(codes []string) Category {
	for _, code := range codes {
		if category := databaseCodes()[squash(code)]; category != "" {
			return category
		}
	}
	return ""
}

// byName prefers any code that says more than "invalid".
func byName(codes []string) (category Category) {
	for _, code := range codes {
		// The type of a problem+json is a URL that ends in its name.
		code = code[strings.LastIndexAny(code, "/#")+1:]
		found := namedCodes()[strings.TrimSuffix(strings.TrimSuffix(squash(code), "error"), "exception")]
		if found == "" {
			found = firstOf(phrases, words(code), nil).category
		}
		if found != "" && found != InvalidValue {
			return found
		}
		category = cmp.Or(category, found)
	}
	return category
}

// words spells a code out: UserNotFoundError is "user not found".
func words(code string) string {
	var out strings.Builder
	for i, r := range strings.TrimSuffix(strings.TrimSuffix(code, "Error"), "Exception") {
		startsWord := i > 0 && unicode.IsUpper(r) && (unicode.IsLower(rune(code[i-1])) || unicode.IsLower(rune(byteAt(code, i+1))))
		if startsWord {
			out.WriteByte(' ')
		}
		if r == '_' || r == '-' || r == '.' {
			r = ' '
		}
		out.WriteRune(unicode.ToLower(r))
	}
	return oneLine(out.String())
}

func byStatus(status int) Category {
	switch {
	case statuses[status] != "":
		return statuses[status]
	case status >= 500:
		return HTTPServerError
	case status >= 300:
		return HTTPClientError
	}
	return ""
}
