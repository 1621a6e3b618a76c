package format

import (
	"slices"

	"github.com/google/uuid"
)

// Stamp says which call to Save a shard comes from, so that shards of different
// states are never committed together. The first release's shards have none.
type Stamp struct {
	// Token is the token of the launch that made the shard.
	Token uuid.UUID `json:"launch"`
	// Pass counts the times that the job has restored, or gone back to a lower
	// step. With the step, it names a series of consecutive saves of one step.
	Pass int64 `json:"pass,omitempty"`
	// First and Last are the range of saves in that series, counted from 1, for which the shard
	// is known to hold this rank's state. They are zero if there is no such save.
	First int64 `json:"first,omitempty"`
	Last  int64 `json:"last,omitempty"`
	// Unsure says that the rank may have numbered its saves unlike the others,
	// because it has lately made a call that they may not have made.
	Unsure bool `json:"unsure,omitempty"`
}

// stampPiece marks the witness that holds a Stamp.
const stampPiece = "CAIRN.CALL......"

// appendTo returns the witnesses followed by one that holds the stamp. It does not change the
// slice that it is given.
func (c Stamp) appendTo(witnesses []Witness) []Witness {
	if c == (Stamp{}) {
		return witnesses
	}
	var name encoder
	name.uints([]int{int(c.Pass), int(c.First), int(c.Last)})
	name.bool(c.Unsure)
	return append(slices.Clip(witnesses), Witness{Name: string(name), Piece: Sum([]byte(stampPiece)), Sum: Sum(c.Token)})
}

// cutStamp is the inverse of appendTo.
func (d *decoder) cutStamp(witnesses []Witness) ([]Witness, Stamp) {
	last := len(witnesses) - 1
	if last < 0 || string(witnesses[last].Piece[:]) != stampPiece {
		return witnesses, Stamp{}
	}
	name := &decoder{rest: witnesses[last].Name}
	number := func() int64 { return int64(name.uint(maxNumber)) }
	c := Stamp{Token: uuid.UUID(witnesses[last].Sum), Pass: number(), First: number(), Last: number(), Unsure: name.bool()}
	d.require(name.err == nil, "the call that it comes from is malformed")
	return witnesses[:last], c
}
