package record

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"
)

// Position orders the records of one object.
type Position struct {
	// Epoch rises when etcd is restored, because versions then run backwards.
	Epoch uint64
	// Version is a resourceVersion of the object's kind.
	Version string
	// Rank orders records that share a version.
	Rank uint64
}

// String returns "<epoch>/<version>/<rank>", the form of the ce-position header.
func (p Position) String() string {
	return strconv.FormatUint(p.Epoch, 10) + "/" + p.Version + "/" + strconv.FormatUint(p.Rank, 10)
}

func parsePosition(text string) (Position, error) {
	first, last := strings.Index(text, "/"), strings.LastIndex(text, "/")
	if first == last {
		return Position{}, fmt.Errorf("%q is not epoch/version/rank", text)
	}
	epoch, epochErr := strconv.ParseUint(text[:first], 10, 64)
	rank, rankErr := strconv.ParseUint(text[last+1:], 10, 64)
	return Position{Epoch: epoch, Version: text[first+1 : last], Rank: rank}, cmp.Or(epochErr, rankErr)
}
