package hints

import (
	"slices"
	"strings"
	"unicode"
)

// secrecy says how sure a name makes us that its value is a secret.
type secrecy int

const (
	public secrecy = iota
	// credential names, such as "token", also occur in prose; their values look random.
	credential
	// password names can have any text as their value.
	password
)

// The endings of names, in lower case and without separators.
var (
	passwordEndings = []string{
		"password", "passwd", "pwd", "passphrase", "passcode", "passwordhash", "passwordconfirmation",
		"secret", "cvv", "cvc", "cardnumber", "securitycode", "dbpass", "smtppass",
	}
	credentialEndings = []string{
		"token", "apikey", "accesskey", "secretkey", "privatekey", "signingkey", "encryptionkey", "masterkey",
		"accountkey", "subscriptionkey", "licensekey", "authkey", "appkey", "secretkeybase", "functionskey",
		"credential", "credentials", "authorization", "cookie", "signature", "jwt", "bearer",
		"phpsessid", "jsessionid",
	}
	publicEndings = []string{"pagetoken", "nexttoken", "continuationtoken", "synctoken", "idempotencytoken", "unexpectedtoken"}
	// Too short to be endings: "bypass" and "shipping" are no secrets.
	passwordNames   = []string{"pass", "pw", "pin", "otp", "totp", "ssn"}
	credentialNames = []string{"auth", "sig"}
)

func secrecyOf(name string) secrecy {
	name = squash(name[max(0, len(name)-40):])
	ends := func(ending string) bool { return strings.HasSuffix(name, ending) }
	switch {
	case slices.ContainsFunc(passwordEndings, ends), slices.Contains(passwordNames, name):
		return password
	case slices.ContainsFunc(credentialEndings, ends) && !slices.ContainsFunc(publicEndings, ends),
		slices.Contains(credentialNames, name):
		return credential
	}
	return public
}

// squash makes api_key, apiKey and "API key" the same.
func squash(name string) string {
	return strings.Map(func(r rune) rune {
		if r == '_' || r == '-' || r == ' ' || r == '.' {
			return -1
		}
		return unicode.ToLower(r)
	}, name)
}

// keyPrefixes are how services mark their keys, with the least length of a whole key.
var keyPrefixes = []struct {
	text   string
	length int
}{
	{"sk-", 16}, {"sk_", 14}, {"rk_live_", 12}, {"rk_test_", 12}, {"whsec_", 12},
	{"ghp_", 12}, {"gho_", 12}, {"ghu_", 12}, {"ghs_", 12}, {"ghr_", 12}, {"github_pat_", 16}, {"glpat-", 12},
	{"xoxa-", 12}, {"xoxb-", 12}, {"xoxp-", 12}, {"xoxr-", 12}, {"xoxs-", 12}, {"xapp-", 12},
	{"AKIA", 16}, {"ASIA", 20}, {"AIza", 20}, {"ya29.", 16}, {"GOCSPX-", 16}, {"SG.", 24}, {"eyJ", 16},
	{"npm_", 30}, {"pypi-", 30}, {"hf_", 24}, {"gsk_", 24}, {"shpat_", 16}, {"shpss_", 16}, {"dop_v1_", 20},
	{"hvs.", 20}, {"sq0atp-", 16}, {"sq0csp-", 16}, {"lin_api_", 20}, {"ntn_", 30}, {"dckr_pat_", 20},
}

// isKey reports whether word is a secret by its shape alone.
func isKey(word string) bool {
	if len(word) < 12 {
		return false
	}
	if strings.HasPrefix(word, "ASIA") && strings.ContainsAny(word, "-_") {
		return false
	}
	for _, p := range keyPrefixes {
		if len(word) >= p.length && strings.HasPrefix(word, p.text) {
			return strings.ContainsFunc(word[len(p.text):], func(r rune) bool { return unicode.IsDigit(r) || unicode.IsUpper(r) })
		}
	}
	return strings.HasPrefix(word, "pi_") && strings.Contains(word, "_secret_")
}

// looksRandom tells a token from a word of prose or the name of a code.
func looksRandom(word string) bool {
	if len(word) < 6 {
		return false
	}
	humps := 0
	for i := 1; i < len(word); i++ {
		if unicode.IsLower(rune(word[i-1])) && unicode.IsUpper(rune(word[i])) {
			humps++
		}
	}
	shouted := len(word) >= 8 && word[:3] == strings.ToUpper(word[:3]) && word != strings.ToUpper(word)
	return strings.ContainsAny(word, "0123456789") || humps*5 > len(word) || shouted || strings.HasSuffix(word, "=") || len(word) >= 28
}

// cardLength is the length of the card number that text starts with, or 0.
// Issuer, length and check digit must all fit, which few other numbers do.
func cardLength(text string) int {
	digits, end := make([]byte, 0, 17), 0
	for i := 0; i < len(text) && len(digits) < cap(digits); i++ {
		if isDigit(text[i]) {
			digits, end = append(digits, text[i]), i+1
			if (end == len(text) || !isWordByte(text[end]) || text[end] == '.') && isCard(digits) {
				return end
			}
		} else if text[i] != ' ' && text[i] != '-' || i != end || len(digits)%4 != 0 && len(digits) != 10 {
			break
		}
	}
	return 0
}

func isCard(digits []byte) bool {
	if len(digits) < 14 {
		return false
	}
	issuer := string(digits[:2])
	switch len(digits) {
	case 14:
		if issuer != "30" && issuer != "36" && issuer != "38" {
			return false
		}
	case 15:
		if issuer != "34" && issuer != "37" {
			return false
		}
	case 16:
		if (issuer < "22" || issuer > "27") && issuer != "35" && (issuer < "40" || issuer > "65") {
			return false
		}
	default:
		return false
	}
	sum := 0
	for i, digit := range digits {
		n := int(digit - '0')
		if (len(digits)-i)%2 == 0 {
			n = n*2%10 + n/5
		}
		sum += n
	}
	return sum%10 == 0
}
