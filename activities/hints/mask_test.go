package hints

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestMaskHidesSecrets(t *testing.T) {
	for text, want := range map[string]string{
		`dial postgres://app:hunter@db:5432/shop failed`:                        `dial postgres://app:***@db:5432/shop failed`,
		`redis://:p@ss@cache/0`:                                                 `redis://:***@cache/0`,
		`amqp://app:a/b#c@mq/vhost`:                                             `amqp://app:***@mq/vhost`,
		`https://0123456789abcdef0123@git.example.com/a`:                        `https://***@git.example.com/a`,
		`ping app:hunter@tcp(db:3306)/wms`:                                      `ping app:***@tcp(db:3306)/wms`,
		`host=db password=hunter dbname=shop`:                                   `host=db password=*** dbname=shop`,
		`host=db password=a&b,c dbname=shop`:                                    `host=db password=*** dbname=shop`,
		`<Login><Password>a b</Password></Login>`:                               `<Login><Password>***</Password></Login>`,
		`curl -u ana:hunter --token a1b2c3d4 h`:                                 `curl -u ana:*** --token *** h`,
		`Duplicate entry 'abc' for key 'api_token'`:                             `Duplicate entry '***' for key 'api_token'`,
		`{"loc":["body","password"],"input":"abc"},{"loc":["age"],"input":"x"}`: `{"loc":["body","password"],"input":"***"},{"loc":["age"],"input":"x"}`,
		"\x1b[31mpassword=abc":                                                  "\x1b[31mpassword=***",
		`{"url":"h?a=1\u0026token=abc"}`:                                        `{"url":"h?a=1\u0026token=***"}`,
		`{"pin": 1234, "Authorization": ["Bearer abc"]}`:                        `{"pin": ***, "Authorization": ["***"]}`,
		`HTTP 401: a1b2c3d4e5f6g7 is not known`:                                 `HTTP 401: *** is not known`,
		`Server=db;Pwd=hunter;Database=shop`:                                    `Server=db;Pwd=***;Database=shop`,
		`Get "https://h/a?q=1&access_token=abc&x=2": EOF`:                       `Get "https://h/a?q=1&access_token=***&x=2": EOF`,
		`https://h/maps?key=a1b2c3d4e5f6g7`:                                     `https://h/maps?key=***`,
		`Authorization: Bearer abc.def-123`:                                     `Authorization: Bearer ***`,
		`Authorization: Basic dXNlcjpwYXNz`:                                     `Authorization: Basic ***`,
		`map[Authorization:[Bearer abc123xyz] Accept:[*/*]]`:                    `map[Authorization:[Bearer ***] Accept:[*/*]]`,
		`{'X-Api-Key': 'abc', 'id': 'c-404'}`:                                   `{'X-Api-Key': '***', 'id': 'c-404'}`,
		`{"password":"correct \"horse\" staple","id":7}`:                        `{"password":"***","id":7}`,
		`body "{\"clientSecret\":\"abc\",\"id\":7}"`:                            `body "{\"clientSecret\":\"***\",\"id\":7}"`,
		`Cookie: a=b; session=c` + "\nHost: h":                                  "Cookie: ***\nHost: h",
		`Incorrect API key provided: abc123def.`:                                `Incorrect API key provided: ***.`,
		`token 9f8e7d6c has expired`:                                            `token *** has expired`,
		`bad sk_` + `live_a1B2c3D4e5F6, sorry`:                                  `bad ***, sorry`,
		`jwt eyJhbGciOiJIUzI1NiJ9.eyJzdWIiOiIxIn0.c2ln is old`:                  `jwt *** is old`,
		`card 4242 4242 4242 4242 and 378282246310005.`:                         `card *** and ***.`,
		`Key (api_token)=(abc) already exists.`:                                 `Key (api_token)=(***) already exists.`,
		`CREATE USER u IDENTIFIED BY 'hunter'`:                                  `CREATE USER u IDENTIFIED BY '***'`,
		`'hunter22' is weak in {'password': 'hunter22'}`:                        `'***' is weak in {'password': '***'}`,
		`Post "https://hooks.slack.com/services/T0/B0/x": EOF`:                  `Post "https://hooks.slack.com/***": EOF`,
		"-----BEGIN EC PRIVATE KEY-----\nMHc\n-----END EC PRIVATE K":            "-----BEGIN EC PRIVATE KEY-----***-----END EC PRIVATE K",
	} {
		assert.Equal(t, want, Mask(text))
		assert.Equal(t, want, Mask(want), "masking twice")
	}
}

func TestMaskKeepsOrdinaryText(t *testing.T) {
	for _, text := range []string{
		`customer c-404, booking QX7P2M, order 9007199254740993, at 1767225600000000`,
		`id 4242424c-4242-4242-4242-424242424242 and 123e4567-e89b-12d3-a456-426614174000`,
		`No such customer: 'cus_Q7x2Lm9aB3cD4e'`,
		`commit 9fceb02d0ae598e95dc970b74767f19372d61af8`,
		`{"key":"order-17","idempotency_key":"a1b2c3d4e5f6","page_token":"abc123","max_tokens":4096}`,
		`http://127.0.0.1:8080/users?email=ana@example.com`,
		`password authentication failed for user "app"`,
		`Access denied for user 'app'@'localhost' (using password: YES)`,
		`{"password":["is too short"]}`,
		`password: must be at least 8 characters`,
		`invalid token: expired`,
		`Invalid value for 'password': got number, want string.`,
		`{'password': ['Shorter than 12.']}`,
		`booking ASIA-2027-000123456789 on Basic PLAN24`,
		`Unexpected token '<', "<!DOCTYPE "... is not valid JSON`,
		`open /etc/passwd: permission denied`,
		`sk-learn-pipeline-step, task-1234567890123456`,
	} {
		assert.Equal(t, text, Mask(text))
	}
}

func TestAnArgumentIsSecretByItsNameItsShapeOrItsSense(t *testing.T) {
	assert.True(t, HoldsSecret("password", "hunter"))
	assert.True(t, HoldsSecret("url", "postgres://app:hunter@db/shop"))
	assert.True(t, HoldsSecret("note", "HTTP 401: a1b2c3d4e5f6g7 is not known"))
	assert.False(t, HoldsSecret("key", "order-17"))
	assert.False(t, HoldsSecret("note", "two rooms"))
}
