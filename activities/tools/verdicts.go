package tools

import (
	"cmp"
	"slices"
	"strconv"
	"strings"
	"sync"

	"connectrpc.com/connect"

	"github.com/agenttx-go/agenttx/activities/hints"
	"github.com/agenttx-go/agenttx/internal/errfacts"
	"github.com/agenttx-go/agenttx/internal/lazy"
)

// names are the codes and types of errors, in every language. A type is listed
// as package.Name, or by its name alone where libraries agree on what that means.
var names = map[verdict]string{
	unsent: `ECONNREFUSED ENOTFOUND EAI_AGAIN ENETUNREACH EADDRNOTAVAIL connect getaddrinfo net.dial net.proxyconnect
		UND_ERR_CONNECT_TIMEOUT CERT_HAS_EXPIRED DEPTH_ZERO_SELF_SIGNED_CERT SELF_SIGNED_CERT_IN_CHAIN
		UNABLE_TO_VERIFY_LEAF_SIGNATURE UNABLE_TO_GET_ISSUER_CERT_LOCALLY ERR_TLS_CERT_ALTNAME_INVALID P1001
		ConnectionRefusedError gaierror SSLCertVerificationError ConnectTimeout ConnectTimeoutError PoolTimeout
		httpx.ConnectError httpcore.ConnectError NewConnectionError ClientConnectorError aiohttp.ConnectionTimeoutError
		EndpointConnectionError psycopg.ConnectionTimeout sqlalchemy.TimeoutError ServerSelectionTimeoutError
		net.DNSError tls.CertificateVerificationError http.tlsHandshakeTimeoutError pgconn.ConnectError`,
	timedOut: `ETIMEDOUT ESOCKETTIMEDOUT UND_ERR_HEADERS_TIMEOUT UND_ERR_BODY_TIMEOUT PROTOCOL_SEQUENCE_TIMEOUT P1008
		TimeoutError TimeoutException Timeout ReadTimeoutError TimeoutExpired`,
	lost: `ECONNRESET ECONNABORTED EPIPE EOF ABORT_ERR ERR_CANCELED ERR_STREAM_PREMATURE_CLOSE UND_ERR_SOCKET UND_ERR_ABORTED
		UND_ERR_RES_CONTENT_LENGTH_MISMATCH ERR_HTTP2_STREAM_ERROR ERR_HTTP2_SESSION_ERROR UND_ERR_INFO
		PROTOCOL_CONNECTION_LOST P1017 AbortError HTTPParserError
		ConnectionResetError ConnectionAbortedError BrokenPipeError SSLEOFError IncompleteRead IncompleteReadError BadStatusLine
		httpx.ReadError httpx.WriteError RemoteProtocolError urllib3.ProtocolError ChunkedEncodingError
		ClientPayloadError ServerDisconnectedError HttpProcessingError ConnectionClosedError ResponseStreamingError
		SMTPServerDisconnected http2.StreamError http2.GoAwayError http.http2StreamError http.http2GoAwayError`,
	troubled: `EHOSTUNREACH ERR_NETWORK net.read net.write ConnectionError APIConnectionError StripeConnectionError ClientConnectionError
		APITimeoutError APIConnectionTimeoutError redis.TimeoutError MaxRetriesPerRequestError AutoReconnect MongoNetworkError
		psycopg.OperationalError psycopg2.OperationalError`,
	answered: `ERR_BODY_PARSE_FAILURE ERR_BAD_RESPONSE ContentDecodingError httpx.DecodingError TooManyRedirects ResponseParserError
		UND_ERR_HEADERS_OVERFLOW ERR_FR_TOO_MANY_REDIRECTS requests.RetryError agenttx.Unknown UndeliveredError client.UndeliveredError`,
	declined: `IntegrityError sqlite3.Error SqliteError redis.ResponseError redis.AuthenticationError ReplyError proto.RedisError
		SlackApiError agenttx.Refused`,
	again: `agenttx.Retry ThrottlingException ProvisionedThroughputExceededException`,
	unparsed: `JSONDecodeError UnicodeDecodeError ValidationError xml.ParseError KeyError IndexError SyntaxError
		json.SyntaxError json.UnmarshalTypeError json.SemanticError jsontext.SyntacticError ZodError $ZodError ValiError`,
}

var verdictByName = sync.OnceValue(func() map[string]verdict {
	index := map[string]verdict{}
	for found, list := range names {
		for name := range strings.FieldsSeq(list) {
			index[name] = found
		}
	}
	return index
})

// byName asks the codes and then the types, each from the most specific.
func byName(facts *errfacts.Facts) verdict {
	index := verdictByName()
	var byCode verdict
	for _, code := range facts.Codes {
		if index[code] == unsent {
			return unsent
		}
		if strings.HasPrefix(code, "HPE_") {
			code = "HTTPParserError" // Node.js has a code for each fault in an answer
		}
		byCode = cmp.Or(byCode, index[code])
	}
	for _, name := range facts.Types {
		found := cmp.Or(index[name], index[name[strings.LastIndex(name, ".")+1:]])
		if found == unsent || found != noVerdict && byCode == noVerdict {
			return found
		}
	}
	return byCode
}

func byStatus(status int) verdict {
	switch {
	case status == 408, status == 425, status == 429:
		return again
	case status == 409:
		return contended
	case status/100 == 4:
		return declined
	case status == 502, status == 504, status/10 == 52:
		return lost // a gateway gave up, and the service behind it may still be at work
	}
	return answered
}

func bySQLState(state string) verdict {
	switch {
	case len(state) != 5:
		return noVerdict
	case state == "08001", state == "08004":
		return unsent
	case strings.HasPrefix(state, "08") && state != "08P01", state == "40003", state == "57P01", state == "57P02":
		return lost
	}
	return declined // also a statement's timeout: the server has taken it back
}

func byMySQLNumber(facts *errfacts.Facts) verdict {
	if !strings.Contains(strings.ToLower(strings.Join(facts.Types, " ")), "mysql") {
		return noVerdict
	}
	for _, code := range facts.Codes {
		switch number, _ := strconv.Atoi(code); {
		case slices.Contains([]int{2002, 2003, 2005}, number):
			return unsent
		case slices.Contains([]int{1053, 1158, 1159, 1160, 1161, 1927, 2006, 2013, 2055}, number):
			return lost
		case number >= 1000:
			return declined
		}
	}
	return noVerdict
}

func byRPCCode(facts *errfacts.Facts) verdict {
	switch connect.Code(facts.RpcCode) {
	case 0:
		return noVerdict
	case connect.CodeDeadlineExceeded:
		return timedOut
	case connect.CodeCanceled:
		return lost
	case connect.CodeUnavailable:
		return troubled
	case connect.CodeUnknown, connect.CodeInternal, connect.CodeDataLoss:
		return answered
	case connect.CodeAborted:
		return contended
	case connect.CodeResourceExhausted:
		if strings.Contains(facts.Message, "larger than") {
			return answered // it may be the answer that was too large
		}
		return again
	}
	return declined
}

var (
	neverConnected = lazy.Regexp(`(?i)connection refused|actively refused|ECONNREFUSED|no such host|ENOTFOUND|getaddrinfo|name or service not known|` +
		`name resolution|(?:translate|resolve) host|\bdial (?:tcp|unix)|while dialing|connect call failed|cannot connect to host|all connection attempts failed|` +
		`connection to server (?:at|on) .* failed|failed to connect to all addresses|certificate verify failed|\bx509: |\bConnectTimeout`)
	timedOutConnecting = lazy.Regexp(`(?i)timeout connecting`)
	cutOff             = lazy.Regexp(`(?im)\b(?:httpx\.|^)(?:Read|Write)Error\b|ClientPayloadError|IncompleteRead|^TypeError: terminated|premature close|(?:^|: )unexpected EOF$`)
	// brokenOff and unusable are answers that an HTTP library gave up on, with an error that has no type or code.
	brokenOff     = lazy.Regexp(`HTTP/2 stream has been early terminated|invalid byte in chunk length`)
	unusable      = lazy.Regexp(`stopped after \d+ redirects|Error: redirect count exceeded|\bgzip: invalid (?:header|checksum)`)
	gatewayGaveUp = lazy.Regexp(`(?i)bad gateway|gateway time`)
	// aboutJSON is a failure to parse JSON or to fit it to a schema. An ORM's ValidationError is neither: it comes before the write.
	aboutJSON = lazy.Regexp(`JSONDecodeError|\bjson(?:text)?\.(?:Syntax|UnmarshalType|Semantic|Syntactic)Error|SyntaxError.*JSON|json_invalid|` +
		`\b(?:pydantic|pydantic_core|msgspec|marshmallow|jsonschema)\.ValidationError|\b(?:Zod|Vali)Error\b`)
)

// passing are the categories of a hint that put no blame on the arguments.
var passing = []hints.Category{hints.Timeout, hints.ConnectionFailure, hints.HTTPServerError}

// plainWords stand in for an error whose own text does not say what its type does.
var plainWords = map[verdict]string{
	unsent:   "could not connect, so nothing was sent",
	lost:     "the connection was lost before the whole answer came",
	timedOut: "the call timed out",
}

func categoryOf(errorText string) hints.Category {
	return (*hints.Explainer)(nil).Explain(errorText).Category
}

func byWording(errorText string) verdict {
	status, category := hints.Status(errorText), categoryOf(errorText)
	switch {
	case status >= 300, status != 0 && category == hints.MalformedJSON:
		return byStatus(status)
	case category == hints.HTTPServerError && !gatewayGaveUp().MatchString(errorText):
		return answered
	case (category == hints.Timeout || category == hints.ConnectionFailure) && neverConnected().MatchString(errorText):
		return unsent
	case category == hints.Timeout:
		return timedOut
	case slices.Contains(passing, category), category == hints.Unknown && cutOff().MatchString(errorText), brokenOff().MatchString(errorText):
		return lost
	case unusable().MatchString(errorText):
		return answered
	}
	return declined
}
