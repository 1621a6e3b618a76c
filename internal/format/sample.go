package format

import (
	"iter"
	"slices"

	"github.com/cairnckpt/cairn/internal/base/limit"
)

// A Sample is a short checksum of some bytes of one rank's copy of a replicated
// piece. Copies whose samples differ are reported, and never refused.
type Sample struct {
	Of  SampledPiece
	Sum [2]byte
}

// SampledPiece identifies a piece by hashes, so that a shard's samples fit in
// the read that fetches its footer.
type SampledPiece struct {
	Name  NameHash
	Piece [5]byte
}

// NameHash stands for the name of a tensor.
type NameHash [5]byte

// HashName returns the hash of a tensor's name.
func HashName(name string) NameHash {
	sum := Checksum([]byte(name))
	return NameHash(sum[:])
}

// NewSample returns the sample of the piece that has the given name and key,
// from the bytes that were read of it.
func NewSample(name string, key Sum, data []byte) Sample {
	sum := Checksum(data)
	return Sample{Of: SampledPiece{Name: HashName(name), Piece: [5]byte(key[:])}, Sum: [2]byte(sum[:])}
}

const (
	sampleSize  = 12
	samplesMark = "CAIRN.SAMPLES..." // the Piece of a witness that carries samples
)

// SampleWitnesses packs samples into the names of witnesses. Their sums are all
// zero, so a committer that knows nothing of samples finds no disagreement.
func SampleWitnesses(samples []Sample) []Witness {
	var witnesses []Witness
	for batch := range slices.Chunk(samples, limit.NameBytes/sampleSize) {
		packed := make([]byte, 0, len(batch)*sampleSize)
		for _, s := range batch {
			packed = append(packed, s.Of.Name[:]...)
			packed = append(packed, s.Of.Piece[:]...)
			packed = append(packed, s.Sum[:]...)
		}
		witnesses = append(witnesses, Witness{Name: string(packed), Piece: Sum([]byte(samplesMark))})
	}
	return witnesses
}

// Samples yields the samples that a shard's witnesses carry.
func (info *Info) Samples() iter.Seq[Sample] {
	return func(yield func(Sample) bool) {
		for _, w := range info.Witnesses {
			if string(w.Piece[:]) != samplesMark {
				continue
			}
			for rest := []byte(w.Name); len(rest) >= sampleSize; rest = rest[sampleSize:] {
				if !yield(Sample{Of: SampledPiece{Name: NameHash(rest), Piece: [5]byte(rest[5:])}, Sum: [2]byte(rest[10:])}) {
					return
				}
			}
		}
	}
}
