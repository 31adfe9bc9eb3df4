package hints

const (
	stillReferenced = "Other records refer to this one: remove or change them first."
	dropArgument    = "Remove it or correct its name."
	fixStatement    = "Correct the statement."
)

// signatures are the exact words of particular programs. The one on the earliest
// line decides, and on one line the first in this table.
var signatures = []clue{
	// PostgreSQL
	on(ForeignKeyViolation, `Key \((?P<key>.+?)\)=\((?P<value>.*)\) is not present in table "(?P<table>[^"]+)"`),
	on(ForeignKeyViolation, `Key \((?P<key>.+?)\)=\((?P<value>.*)\) is (?:still )?referenced from`).advise(stillReferenced),
	on(ForeignKeyViolation, `update or delete on table .* violates .*foreign key`).advise(stillReferenced),
	on(ForeignKeyViolation, `insert or update on table "(?P<owner>[^"]+)" violates foreign key constraint "(?P<constraint>[^"]+)"`),
	on(UniqueViolation, `Key \((?P<key>.+?)\)=\((?P<value>.*)\) (?:already exists|is duplicated)`),
	on(UniqueViolation, `violates unique constraint(?: "(?P<constraint>[^"]+_(?:key\d*|unique)|(?:uq|ix|idx|index)_[^"]+)")?`),
	on(NotNullViolation, `null value in column <'key'>|column <'key'> .*contains null values`),
	on(CheckViolation, `(?:relation "(?P<owner>[^"]+)" )?violates check constraint "(?P<constraint>[^"]+)"`),
	on(Conflict, `violates exclusion constraint|Key \((?P<key>.+?)\)=.* conflicts with existing key`),
	on(Authentication, `password authentication failed|no pg_hba\.conf entry|no password supplied|FATAL: +role ".*" does not exist|SASL.* password`),
	on(MissingSchemaObject, `\bcolumn <key>(?: of relation \S+)? does not exist`),
	on(MissingSchemaObject, `\b(?:relation|table|schema|database|type|index|sequence|view) <key> does not exist`).loosely(),
	on(MissingSchemaObject, `\b(?:function|procedure) (?P<key>[\w.]+)(?:\(.*\))? does not exist|missing FROM-clause entry for table <key>`),
	on(MalformedJSON, `invalid input syntax for type json|Token <'value'> is invalid`),
	on(InvalidValue, `invalid input (?:syntax|value) for [^:\n]+: <value>|field value out of range: <value>|value <'value'> is out of range|malformed \w+ literal: <value>`),
	on(InvalidValue, `in connection info string|invalid (?:dsn|connection option)|Could not parse SQLAlchemy URL`),
	on(InvalidValue, `value too long for type|numeric field overflow|column <'key'> is of type|non-DEFAULT value into column <key>|\b(?:integer|smallint|bigint) out of range`),
	on(InvalidValue, `syntax error at (?:or near|end)|error in your SQL syntax|near ".*": syntax error|operator does not exist|matching the ON CONFLICT|ambiguous column name: <key>|Column <key> in .* is ambiguous|column reference <key> is ambiguous`).advise(fixStatement),
	on(Conflict, `deadlock (?:detected|found)|could not serialize access|could not obtain lock|due to lock timeout|Lock wait timeout|database (?:table )?is locked`),
	on(PermissionDenied, `permission denied for|must be owner of|row-level security|read.?only (?:transaction|database|replica)`),

	// MySQL and MariaDB
	on(ForeignKeyViolation, `Cannot delete or update a parent row(?:.*FOREIGN KEY \(<key>)?`).advise(stillReferenced),
	on(ForeignKeyViolation, `foreign key constraint fails(?:.*FOREIGN KEY \(<key>.*? REFERENCES (?:\S+\.)?<q>(?P<table>.+?)<q>)?`),
	on(UniqueViolation, `Duplicate entry '(?P<value>.*)' for key '(?P<constraint>[^']+)'`),
	on(NotNullViolation, `Column <'key'> cannot be null|Field <'key'> doesn't have a default value`),
	on(CheckViolation, `CONSTRAINT <q>(?P<constraint>\S+)<q> failed for|Check constraint '(?P<constraint>\S+)' is violated`),
	on(MissingSchemaObject, `Table <'key'> doesn't exist|Unknown (?:column|database|table) <'key'>`),
	on(InvalidValue, `(?:Data too long|Out of range value|Data truncated) for column <key>|Incorrect \w+ value: '(?P<value>.*?)'(?: for column (?P<key>\S+))?`),
	on(PermissionDenied, `command denied to user|Access denied; you need|Access denied for user .* to database`),
	on(Authentication, `Access denied for user`),

	// SQLite
	on(ForeignKeyViolation, `FOREIGN KEY constraint failed(?: for <'key'>\. Ensure target (?P<table>\S+))?`),
	on(UniqueViolation, `UNIQUE constraint failed: (?:index |<key>)`),
	on(NotNullViolation, `NOT NULL constraint failed: <key>`),
	on(CheckViolation, `CHECK constraint failed(?:: (?:\w+\()?<key>\)? ?(?:[<>=!]|IN\b|BETWEEN|LIKE|GLOB|IS\b))?`),
	on(MissingSchemaObject, `no such (?:table|column|function|index|view): <key>|has no column named <key>`),
	on(InvalidValue, `datatype mismatch|cannot store \w+ value in \w+ column <key>|Incorrect number of bindings|Error binding parameter`),
	on(FileNotFound, `unable to open database file`),

	// Other databases, and the layers above them
	on(UniqueViolation, `E11000 duplicate key(?:.*dup key: \{ <key>: <value>)?|Unique constraint failed on the \w+: \(?<key>|ORA-00001`),
	on(UniqueViolation, `Violation of (?:UNIQUE|PRIMARY) KEY constraint(?:.*value is \((?P<value>.*)\))?`),
	on(ForeignKeyViolation, `Foreign key constraint (?:violated|failed) on the \w+: <q>(?P<constraint>\w+)|conflicted with the FOREIGN KEY|ORA-0229[12]`),
	on(NotNullViolation, `notNull Violation: <key>|Null constraint violation on the fields: \(<key>|Cannot insert the value NULL into column <key>`),
	on(MissingArgument, `value is required for bind parameter <key>|did not supply a value for binding (?:parameter :)?<key>|query parameter missing: <key>`),
	on(MissingRecord, `no rows in result set|No row was found|matching query does not exist|redis: nil|ERR no such key|no documents in result`),

	on(MissingArgument, `bind message supplies \d+ parameters|Parameter at position \d+ is not set|No value specified for parameter|must not contain undefined|sql: expected \d+ arguments`),
	on(NullReference, `(?:name <'key'>: )?converting NULL to|(?:\(col: <key>\): )?cannot scan NULL`),
	on(InvalidValue, `Scan error on column index \d+, name <'key'>|can't scan into dest\S+(?: \(col: <key>\))?|failed to encode args|Column count doesn't match|more (?:expressions|target columns) than|No suitable driver|can(?:no|')t adapt type`),

	// Redis
	on(InvalidValue, `WRONGTYPE|Operation against a key holding|value is not (?:an integer|a valid|a float)|invalid expire time|ERR syntax error|would overflow|(?:ERR|DB) index (?:is )?out of range`),
	on(MissingArgument, `wrong number of arguments for`),
	on(InvalidValue, `unknown command <value>`),
	on(PermissionDenied, `NOPERM|has no permissions to`),
	on(Conflict, `Watched variable changed|redis: transaction failed`),

	// pydantic prints the field, and under it the complaint.
	on(MalformedJSON, `Invalid JSON: .*\[type=json_invalid`),
	on(MissingArgument, `^(?P<key>\S+)\n  .*\(?\[?type=(?:value_error\.)?missing`),
	on(InvalidValue, `^(?P<key>\S+)\n  .*\[type=(?:extra_forbidden|unexpected_keyword)`).advise(dropArgument),
	on(InvalidValue, `^(?P<key>\S+)\n  .*\[type=\w+, input_value=(?:[{\[]|<value>)`),

	// JSON Schema validators
	on(MissingArgument, `<'key'> is a (?:required property|dependency)|must have (?:required )?property <key>|missing propert(?:y|ies):? \[?<key>|requires property <key>`).loosely(),
	on(InvalidValue, `Additional properties are not allowed \(<key>|additional properties \[?<'key'>|Unrecognized key(?:s|\(s\) in object)?: <key>`).advise(dropArgument),
	on(InvalidValue, `^On instance(?P<key>\[.*\]):(?:\n +(?:[{\[]|<value>))?|Failed validating '\w+' in|must NOT have additional properties`),
	on(InvalidValue, `ValidationError: (?:[{\[].*|<value>) (?:is (?:not (?:of type|one of|valid under|a )|too |greater than|less than)|does not match|has non-unique|should be non-empty)`),
	on(InvalidValue, `\b(?:data|body|params|querystring)(?P<key>[/.]\S+) (?:must|should) |\bat '(?P<key>/[^']*)': `),

	// zod, yup, class-validator and Go's validator
	on(MissingArgument, `(?:received undefined|\bRequired)(?:\n? +(?:→ )?at <key>)|received undefined`).loosely(),
	on(MissingArgument, `<key> is a required field`),
	on(InvalidValue, `(?:Invalid (?:input|option|string|enum|\w+ address|\w+$)|Too (?:small|big):)(?:.*?\n? +(?:→ )?at <key>$)`).loosely(),
	on(InvalidValue, `property <key> should not exist`).advise(dropArgument),
	on(MissingArgument, `^.*?Field validation for <'key'> failed on the 'required`),
	on(InvalidValue, `Field validation for <'key'> failed`),

	// MCP
	// The agent named a tool that exists; it is the server behind it that lacks one.
	on(InvalidValue, `-32602: (?:Tool <value> not found|Unknown tool:? <value>)`).advise("Check the name against the server's tools."),
	on(UnknownTool, `Unknown tool:? <value>|no such tool`),
	on(PermissionDenied, `outside allowed directories(?:: (?P<value>.+?) not in )?`),
	on(FileNotFound, `Parent directory does not exist: (?P<value>.+)`),
	on(InvalidValue, `Could not find exact match for edit`),

	// Files
	on(FileNotFound, `no such file or directory(?:, \w+|:) <'value'>|(?:open|stat|read|remove|mkdir|chdir) (?P<value>.+?): (?:no such file or directory|The system cannot find)`),
	on(FileNotFound, `NoSuchFileException: (?P<value>.+)|FileNotFoundException: (?P<value>.+) \(No such|(?P<value>[^\s:]+): No such file or directory|No such file or directory|executable file not found`),
	on(PermissionDenied, `(?:permission denied|not permitted|read-only file system)(?:, \w+|:) <'value'>|(?:open|stat|remove|mkdir) (?P<value>.+?): permission denied`),
	on(PermissionDenied, `AccessDeniedException: (?P<value>/.+)|Exception: (?P<value>.+) \(Permission denied\)`),

	on(FileNotFound, `spawn\w* (?P<value>\S+) ENOENT|(?P<value>\S+): command not found`),
	on(Conflict, `address already in use`),

	// JSON parsers
	on(MalformedJSON, `(?:json|decod|pars|unmarshal)[^:\n]*: (?:unexpected )?EOF$`),
	on(MalformedJSON, `\bjsontext: `),
	on(MalformedJSON, `is not valid JSON|in JSON at position|after JSON at position|Unexpected end of JSON|invalid character '.+' (?:looking for|after|in )|`+
		`Expecting .*: line \d+ column|(?:Extra data|Unterminated string starting at): line|(?:EOF while parsing|expected value|trailing c|key must be a string).* line:? \d`),

	// Python
	on(MissingKey, `KeyError(?:: |\()(?:<'key'>|(?P<value>\d+))`),
	on(NullReference, `'NoneType' object(?: has no attribute <key>)?|(?:not|and|of|object of type|operand type\(s\) for \S+:) ['"(]*NoneType\b|non-iterable NoneType`),
	on(MissingKey, `object has no attribute <key>`),
	on(MissingArgument, `missing \d+ required [\w -]*arguments?: <key>|arguments are required: <key>|required flag\(s\) <key>`),
	on(InvalidValue, `unexpected keyword argument <key>|unrecognized arguments: <key>|multiple values for argument <key>|flag provided but not defined: <key>`).advise(dropArgument),
	on(InvalidValue, `invalid literal for .*?: <value>|could not convert string to \w+: <value>|time data <value> does not|Invalid isoformat string: <value>`),
	on(MissingKey, `No (?:option|section:) <'key'>`),
	on(InvalidValue, `takes .*\d+ (?:positional )?arguments? but|object cannot be interpreted as|indices must be integers|unhashable type`),
	on(InvalidValue, `error: argument <key>: (?:invalid [\w ]+: <value>)?|Error: <'value'> (?:is not a valid|does not appear to be)|fields not in fieldnames: <key>|unsupported operand type|can only concatenate|not supported between instances|is not JSON serializable`),

	// JavaScript
	on(NullReference, `Cannot (?:read|set) properties of (?:undefined|null)(?: \(\w+ <'key'>)?|Cannot (?:read|destructure) property <'key'> of|undefined or null to object|(?:undefined|null) is not iterable`),
	on(MissingArgument, `The <'key'> (?:argument|property) must be .*Received undefined`),
	on(InvalidValue, `The <'key'> (?:argument|property) must|The value of <'key'> is out of range|Cannot convert <value> to a BigInt`),

	on(InvalidValue, `Invalid (?:time zone specified|currency code) ?: <value>|Failed to parse URL from <value>|circular structure to JSON|how to serialize a BigInt`),
	on(Unknown, `Maximum call stack size|Cannot find (?:module|package)`),

	// Go
	on(NullReference, `nil pointer dereference|entry in nil map|interface (?:\{\} )?is nil, not|nil pointer evaluating (?P<key>[^\n]+)`),
	on(MissingKey, `map has no entry for key <key>`),
	on(InvalidValue, `(?:cannot|unable to) unmarshal .*? into (?:<key> of type|Go (?:struct field <key>|\S+ within <key>)?)|strconv\.\w+: parsing <value>|parsing time <value>|invalid duration <value>|interface conversion: |unknown time zone <value>|time zone <value> not recognized|Invalid URL <'value'>|missing protocol scheme|message larger than max`),
	on(InvalidValue, `unknown field <'key'>|Unrecognized field <'key'>`).advise(dropArgument),

	// Java and Rust
	on(NullReference, `because (?:the return value of )?"(?:<local\d+>|(?P<key>[\w.]+)|.*)" is null|Option::unwrap\(\). on a .None`),
	on(InvalidValue, `For input string: <value>|Text <'value'> could not be parsed|No enum constant \S+\.(?P<value>\w+)|Invalid UUID string: <value>`),
	on(InvalidValue, `Cannot deserialize value of .*?(?:from String <'value'>|from )|reference chain: .*\[<'key'>\]\)|on field <'key'>: rejected value \[(?P<value>.*?)\]`),
	on(MissingKey, `no entry found for key|Can't find resource for bundle .*, key <key>`),
	on(FileNotFound, `Os \{ code: 2,|\(os error 2\)`),

	// GraphQL
	on(MissingSchemaObject, `Cannot query field <key>|Unknown (?:type|argument) <'key'>|Field <'key'> (?:doesn't exist on|is not defined by) type`),
	on(MissingArgument, `(?:Variable|Field) <'key'> of required type|argument <'key'> of type .* is required`),
	on(InvalidValue, `Variable <'key'> got invalid value (?:<value> at <'key'>|<value>)`),

	// curl
	on(ConnectionFailure, `curl: \((?:5|6|7|18|35|52|55|56|60)\)`),
	on(FileNotFound, `curl: \((?:26|37)\)(?: Couldn't open file (?P<value>.+))?`),
	on(HTTPClientError, `curl: \(47\)|stopped after \d+ redirects|Exceeded .*redirects|redirect count exceeded|number of redirects exceeded`),
	on(Timeout, `curl: \(28\)`),
	on(InvalidValue, `curl: \([13]\)|unsupported protocol scheme|No scheme supplied|No connection adapters|URL is missing an`),
}

const valueWord = `(?:an?|at|in|of|one|between|greater|less|more|longer|shorter|larger|smaller|above|below|under|over|before|after|equal|exactly|` +
	`positive|negative|non|valid|integer|number|numeric|string|boolean|array|object|multiple|lowercase|uppercase|true|false)`

const secretNoun = `(?:api.?key|access.?key|(?:access |auth |bearer |refresh )?token|credentials?|jwt|authorization(?: header)?|session|signature)`

// phrases are what many programs and people write. The first in the table that
// fits decides; names, paths and URLs in the text are passed over.
var phrases = []clue{
	on(RateLimited, `\brate.?limit(?:ed|\b.*\b(?:exceeded|reached|hit)|$)|(?:exceeded|hit|reached) .*\b(?:rate.?limit|quota)|too many requests|\bthrottl(?:ed|ing)|quota (?:\w+ ){0,2}(?:exceeded|exhausted)|insufficient quota|slow down`),
	on(Authentication, `\bunauthenticated|\bunauthori[sz]ed\b|not (?:authenticated|logged in)|must (?:be logged|log|sign) in|(?:authentication|login)(?: is)? (?:failed|failure|required|error)|^authentication$|requires authentication|invalid username|incorrect (?:username|password)|wrong password`),
	on(Authentication, `\b(?:invalid|incorrect|bad|expired|missing|revoked|rejected|no valid)(?: or \w+)? `+secretNoun+`\b|(?:^|: |\b(?:the|your|security) )`+secretNoun+`(?: \S+)?(?: is| has| was| were| has been)? (?:expired|invalid|revoked|not valid|not provided|malformed)|credentials were not provided|\b(?:key|token) \S+ (?:is|was|has been) revoked`),
	on(PermissionDenied, `permission denied|access (?:is )?denied|(?:insufficient|missing) (?:\w+ )?(?:permission|privilege|scope)|(?:not have|lacks?|no) (?:\S+ ){0,3}permission|not authori[sz]ed to|operation not permitted|not accessible by|\bforbidden\b`),
	on(ForeignKeyViolation, `foreign key (?:constraint|violation)`),
	on(NotNullViolation, `not.null (?:constraint|violation)`),
	on(CheckViolation, `check (?:constraint|violation)`),
	on(UniqueViolation, `\bwith (?:this |that |the )?<key>(?: <value>)? already exists|<key> (?:<id> )?(?:has |is )?already (?:been )?(?:taken|in use|registered)|<key> must be unique`),
	on(UniqueViolation, `(?:<id> )?already (?:exists?|taken)|\bduplicate (?:key|entry|value|record|\w+$)|^duplicate$|unique (?:constraint|violation)`),
	on(MalformedJSON, `(?:invalid|malformed|bad|not valid) json|json (?:parse|parsing|decode|syntax) (?:error|fail)|(?:parse|parsing|decode) (?:\w+ ){0,3}json|unexpected token .* json`),
	on(MissingArgument, `\b(?:missing|required)(?: required| mandatory)?(?: \w+)? <field>(?:s|\(s\))?:? (?:is |missing|<key>)|missing (?:required )?<field>s?$|param is missing.*: <key>|missing data for required`),
	on(MissingArgument, `(?:<key>:? )?(?:<field> )?(?:is required|is missing|is mandatory|are required|(?:can't|cannot|must not|may not|should not) be (?:blank|empty|null)|must be (?:provided|specified|present|set)\b)|<field> required|<key>: required|^required$|must (?:specify|provide|supply) |(?:environment variable|env var) <key> (?:is )?not set|missing <q>(?P<key>\w+)<q>|missing (?P<key>\w+_\w+)`),
	on(FileNotFound, `\b(?:file|directory|folder) (?:<value> )?(?:not found|does not exist)(?:: <value>)?`),
	on(MissingKey, `\bkey <'key'> not found|missing key:? <key>`),
	on(ConnectionFailure, `no such host|host not found|Name or service not known|name resolution|could not (?:resolve|translate) host|getaddrinfo|server misbehaving`),
	on(MissingRecord, `\bno such <key>(?:: | )<id>|\b(?:with|for) <key>[ =:]+(?:<id>|(?P<value>[^\n]+?)) (?:was )?(?:not found|does not exist)|\bno \w+ (?:found )?(?:with|for) (?:the )?<key>[ =:]+<id>`),
	on(MissingRecord, `(?:<key> <id> )?(?:was |is )?(?:not (?:be )?found|does ?n[o']t exist)(?:: <id>)?|\bno such \w|\bno (?:\w+ ){1,2}found|(?:could ?n[o']t|cannot|unable to) find (?:\w+ with <key>[ =]<value>)?|could not resolve to an? (?:.* <'value'>)?`),
	on(InvalidValue, `\b(?:unknown|unexpected|unrecognized|unsupported) <field>(?: name)?:? <key>`).advise(dropArgument),
	on(InvalidValue, `invalid (?:value|type|argument|input) (?:<value> )?for (?:<field> )?<key>(?:: <'value'>)?|invalid <field>:? <'key'>|\b(?:invalid|unsupported) <key>:? <id>`),
	// "Must be positive" is about a value, and "must be approved" a rule of the business.
	on(InvalidValue, `(?:<key>:? )?(?:length )?(?:must|should) (?:not )?(?:be (?:[<>=\d'"]|`+valueWord+`\b)|match|exceed|(?:start|end) with|(?:have|contain) (?:at |more|fewer|only|exactly|\d))`),
	on(InvalidValue, `(?:<key>:? )?(?:length )?(?:is (?:invalid|not (?:an? )?(?:valid|number|integer)|too (?:long|short|large|small))|cannot be negative)|\b(?P<key>\w+_\w+) (?:must|should|cannot) `),
	on(Conflict, `\bconflict(?:s|ing)?\b|(?:version|etag|revision) mismatch|(?:modified|updated|changed|locked) (?:by another|concurrently|since)|precondition failed|optimistic lock|stale (?:object|version)|file exists|directory not empty`),
	on(Timeout, `\btimed? out\b|deadline exceeded|time-?out(?:$|[:.)"]| \(| (?:of|after|exceeded|expired|error|while|awaiting|waiting|occurred|reading))|max_statement_time`),
	on(ConnectionFailure, `connection (?:was |is |has been )?(?:refused|reset|closed|aborted|terminated|lost|error|fail)|(?:failed|unable|could not|can't|cannot|couldn't) (?:to )?(?:connect|establish|reach)|broken pipe|`+
		`no route to host|(?:network|host) is unreachable|socket hang up|other side closed|fetch failed|network error|(?:bad|invalid|lost) connection|closed (?:the |network |idle )?connection|conn closed|server (?:disconnected|has gone away)|`+
		`too many (?:clients|connections)|max number of clients|terminating connection|Stream isn't writeable|(?:read|reading) (?:response |the )?body: unexpected EOF|empty reply from|": (?:unexpected )?EOF$|received no bytes|transport connection broken|link failure|\bdial (?:tcp|unix)|`+
		`\b(?:x509|tls): |certificate (?:verify failed|has expired)|self.signed certificate|HTTP response to HTTPS|database system is (?:starting|shutting)|is loading the dataset`),
	on(HTTPServerError, `internal server error|service (?:is )?(?:temporarily )?unavailable|bad gateway`),
	on(InvalidValue, `\binvalid\b(?: (?P<key>\w+_\w+))?|validation (?:error|failed)|not a valid|not one of|is (?:not )?a directory|value out of range|expected \w+, (?:got|received)|(?:greater|less) than the (?:maximum|minimum)|is not of type|\bmalformed\b`),
}

// mentions name a field without saying what is wrong with it.
var mentions = []clue{
	on("", `\bunknown <key>:? <id>`),
	on("", `\b<field>(?: |: ?|=)<'key'>|\b<field>(?:: ?|=)<key>|<'key'> <field>`),
	on("", `\bthe <'key'> \w|(?:^|: |= )<'key'> (?:is|has|was|does) |(?:^|: |= "?)<key> (?:must|should|cannot) |(?P<key>\$\.\S+): `),
	on("", `(?:^|: |= )(?P<key>[a-z]\w*[_.]\w+|(?-i:[a-z]+[A-Z]\w*)): `),
	on("", `(?:^|[ '"])(?P<key>(?-i:[a-z]+(?:_[a-z]+)+))['"]? [\w*]`),
}
