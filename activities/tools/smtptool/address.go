package smtptool

import (
	"errors"
	"fmt"
	netmail "net/mail"
	"strings"
	"unicode"

	"golang.org/x/net/idna"

	"github.com/agenttx-go/agenttx/internal/jsonval"
)

const (
	// maxAddressBytes is the longest path of RFC 5321, less its brackets.
	maxAddressBytes = 254
	// maxNameBytes keeps a name within a header's line, even with every sign escaped.
	maxNameBytes = 400
)

// addresses reads a list of addresses, or one text with commas between them.
func addresses(value *jsonval.Value) (all []*netmail.Address, err error) {
	items := []jsonval.Member{{Value: value}}
	if value.IsList() {
		items = value.Members()
	}
	for _, item := range items {
		text := strings.TrimSpace(item.Text())
		if text == "" {
			continue
		}
		if strings.ContainsAny(text, "\r\n") {
			return nil, errors.New("it holds a line break")
		}
		list, err := netmail.ParseAddressList(text)
		for i := 0; err == nil && i < len(list); i++ {
			err = makeDeliverable(list[i])
		}
		if err != nil {
			return nil, fmt.Errorf("%.60q: %s", text, strings.TrimPrefix(err.Error(), "mail: "))
		}
		all = append(all, list...)
	}
	return all, nil
}

// makeDeliverable spells an international domain in ASCII, which every server takes.
func makeDeliverable(address *netmail.Address) error {
	local, domain := split(address.Address)
	if !isASCII(domain) {
		var err error
		if domain, err = idna.Lookup.ToASCII(domain); err != nil {
			return errors.New("its domain is not valid")
		}
	}
	address.Address = local + "@" + domain
	if len(address.Address) > maxAddressBytes || len(address.Name) > maxNameBytes {
		return errors.New("it is too long")
	}
	return nil
}

func split(address string) (local, domain string) {
	local, domain, _ = strings.CutLast(address, "@")
	return local, domain
}

// path is an address as the envelope has it: in brackets, and quoted if need be. Only its domain ignores case.
func path(address *netmail.Address) string {
	local, domain := split(address.Address)
	return (&netmail.Address{Address: local + "@" + strings.ToLower(domain)}).String()
}

func isASCII(text string) bool {
	return !strings.ContainsFunc(text, func(r rune) bool { return r > unicode.MaxASCII })
}
