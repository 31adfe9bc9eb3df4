package config

import (
	"errors"
	"fmt"
	"math"
	"os/user"
	"strconv"
)

// AllowedUserIDs returns the ids of [Settings.AllowUsers]. Only a node looks them
// up, since commands may read its file on a machine that lacks those accounts.
func (s Settings) AllowedUserIDs() ([]uint32, error) {
	var ids []uint32
	for _, account := range s.AllowUsers {
		id, err := userID(account)
		if err != nil {
			return nil, fmt.Errorf("setting allow-user: %w", err)
		}
		ids = append(ids, id)
	}
	return ids, nil
}

// userID takes a number as it is, since a container's user often has no account.
func userID(account string) (uint32, error) {
	if id, err := strconv.ParseUint(account, 10, 32); err == nil && id < math.MaxUint32 {
		return uint32(id), nil
	}
	found, err := user.Lookup(account)
	if errors.As(err, new(user.UnknownUserError)) {
		return 0, fmt.Errorf("found no account %.100q: give names or numeric ids with commas between them, and for a network account the id that `id -u NAME` prints", account)
	} else if err != nil {
		return 0, fmt.Errorf("cannot look up the account %.100q: %w", account, err)
	}
	id, err := strconv.ParseUint(found.Uid, 10, 32)
	if err != nil {
		return 0, fmt.Errorf("the account %.100q has no numeric id", account)
	}
	return uint32(id), nil
}
