package builtin

import (
	"strconv"
	"strings"

	"github.com/agenttx-go/agenttx/activities/hints"
	"github.com/agenttx-go/agenttx/activities/tools"
	"github.com/agenttx-go/agenttx/internal/decimal"
	"github.com/agenttx-go/agenttx/internal/jsonval"
)

// kvSpace starts the store key of every user's key. Records have spaces of their own.
const kvSpace = "kv/"

func kvTools() []*tools.Tool {
	const key = `"key":{"type":"string","minLength":1}`
	return []*tools.Tool{
		privateTool("kv.put", "Store a JSON value under a key, replacing any earlier one. Returns `key` and `value`.",
			schema(`"key"`, key+`,"value":{"description":"Any JSON; null by default."}`), withKey(kvPut)),
		privateTool("kv.get", "Read a key. Returns `key` and `value`; fails if the key is missing.",
			schema(`"key"`, key), withKey(kvGet)),
		privateTool("kv.delete", "Delete a key. Returns `key`, and `deleted`, which is false if it was missing.",
			schema(`"key"`, key), withKey(kvDelete)),
		privateTool("kv.add", "Add `amount` to the number under a key, or to 0 if the key is missing. It does not read the key, so any number of transactions can add at once.",
			schema(`"key","amount"`, key+`,"amount":{"type":"number"}`), withKey(kvAdd)),
		privateTool("kv.list", "List the keys that start with `prefix`, in order, as `items` of `key` and `value`."+pagedOutput,
			schema(``, `"prefix":{"type":["string","null"]},"after":{"type":["string","null"]},`+limitProperty), kvList),
	}
}

func withKey(do func(r request, key argument, storeKey string) ([]byte, error)) handler {
	return func(r request) ([]byte, error) {
		key := r.arg("key")
		name, err := key.asName()
		if err != nil {
			return nil, err
		}
		return do(r, key, kvSpace+name)
	}
}

func kvPut(r request, key argument, storeKey string) ([]byte, error) {
	value := r.arg("value").orNull()
	r.Data.Put(storeKey, []byte(value))
	return jsonval.Object("key", key.Raw(), "value", value), nil
}

func kvAdd(r request, key argument, storeKey string) ([]byte, error) {
	amount := r.arg("amount")
	if _, ok := decimal.Add("0", amount.Raw()); !ok {
		return nil, amount.refuse(hints.InvalidValue, "The amount %s has too many digits. Round it.", amount)
	}
	if !r.Data.Add(storeKey, amount.Raw()) {
		return nil, key.refuse(hints.InvalidValue, "Key %s does not hold a number that can be added to. Correct the key, or write it with kv.put.", key)
	}
	return jsonval.Object("key", key.Raw(), "amount", amount.Raw()), nil
}

func kvGet(r request, key argument, storeKey string) ([]byte, error) {
	value, found := r.Data.Get(storeKey)
	if !found {
		return nil, key.refuse(hints.MissingRecord, "Key %s does not exist. Write it with kv.put first, or correct the key.", key)
	}
	return jsonval.Object("key", key.Raw(), "value", string(value)), nil
}

func kvDelete(r request, key argument, storeKey string) ([]byte, error) {
	_, found := r.Data.Get(storeKey)
	if found {
		r.Data.Delete(storeKey)
	}
	return jsonval.Object("key", key.Raw(), "deleted", strconv.FormatBool(found)), nil
}

func kvList(r request) ([]byte, error) {
	prefix, err := r.arg("prefix").asName()
	if err != nil {
		return nil, err
	}
	after, err := r.arg("after").asName()
	if err != nil {
		return nil, err
	}
	page := newPage(r)
	r.Data.Scan(kvSpace+prefix, kvSpace+after, func(storeKey string, value []byte) bool {
		key := jsonval.Quote(strings.TrimPrefix(storeKey, kvSpace))
		return page.add("key", key, jsonval.Object("key", key, "value", string(value)))
	})
	return page.output(), nil
}
