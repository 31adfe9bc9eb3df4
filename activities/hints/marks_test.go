package hints

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestAWordIsAKeyOnlyIfTheCallHasIt(t *testing.T) {
	for text, name := range map[string]string{
		"the count of parcels to be shipped should match":    "shipped",
		"delivery option exp_7 not found":                    "option",
		"voucher cannot be used twice":                       "voucher",
		"the guest's age must be at least 18":                "age",
		"Quantity must be between 1 and 99":                  "quantity",
		"Start_date is not valid here":                       "startDate",
		"saver_fare cannot be changed":                       "saver_fare",
		"approval is required":                               "approval",
		"a signature is required at checkout":                "checkout",
		"room type deluxe does not exist":                    "deluxe",
		"this loan requires property insurance":              "insurance",
		"unsupported option combination":                     "combination",
		"missing required field: please fill in the form":    "please",
		"Invalid shipping address was given at registration": "registration",
	} {
		for _, text := range []string{"HTTP 400: " + text, `HTTP 400: {"error":"` + text + `"}`} {
			hint := builtIn.ExplainCall(text, []byte(`{"id":"`+name+`"}`))
			assert.Empty(t, hint.Key, text)
			assert.NotContains(t, hint.Text, " for '", text)
			assert.Equal(t, hint, builtIn.Explain(text))

			hint = builtIn.ExplainCall(text, []byte(`{"lines":[{"`+name+`":1}]}`))
			assert.Equal(t, name, hint.Key, text)
			assert.Contains(t, hint.Text, " for '"+name+"'")
		}
	}
}

func TestAMarkedNameIsAKeyWithoutTheCall(t *testing.T) {
	for text, name := range map[string]string{
		"'nights' must be positive":                          "nights",
		"`guest.age` must be at least 18":                    "age",
		"$.nights: must be positive":                         "nights",
		"missing argument nights":                            "nights",
		"Missing required parameter: nights. See the manual": "nights",
		"missing room_type in the booking":                   "room_type",
		"pageSize must be at most 200":                       "pageSize",
		"account_id is required":                             "account_id",
		`{"field":"nights","message":"must be positive"}`:    "nights",
		"NOT NULL constraint failed: stays.nights":           "nights",
		`relation "stays" does not exist`:                    "stays",
		"Too big: expected number to be <=30 at nights":      "nights",
	} {
		assert.Equal(t, name, builtIn.ExplainCall(text, []byte(`{"other":1}`)).Key, text)
	}
}

func TestAHintWithoutAKeyKeepsTheRest(t *testing.T) {
	assert.Equal(t, Hint{
		Text:     "Hint: Record not found: shipping method exp_7 not found. Check the id, or create the record first.",
		Category: MissingRecord, Value: "exp_7",
	}, builtIn.ExplainCall("shipping method exp_7 not found", []byte(`{"shipping_id":"exp_7"}`)))
	assert.Equal(t, "Hint: Request refused: the shares do not add up, the bill is 305, but they make 255 (HTTP 400). Correct the request before sending it again.",
		builtIn.ExplainCall(`HTTP 400: {"error":"the shares do not add up, the bill is 305, but they make 255"}`, []byte(`{"shares":[255]}`)).Text)
}

func TestAnUnconfirmedNameStillHidesItsSecret(t *testing.T) {
	hint := builtIn.Explain("an account with password tulip already exists")
	assert.Equal(t, UniqueViolation, hint.Category)
	assert.Empty(t, hint.Key+hint.Value)
	assert.NotContains(t, hint.Text, "tulip")
}
