// Package catalog holds the one record of a run that changes, and the rules by which it
// may change. A checkpoint exists exactly when the catalog lists it.
//
// # Terms
//
// A run is one training history in one store, and a launch is one start of a job or of a
// tool that writes to it. Each launch has a random token and takes the next generation
// number. Run, generation and token together are a [Term]: the right to commit. Beginning
// a generation fences the earlier terms, which means that they can commit nothing more.
// The terms that led to a catalog are its lineage.
//
// A save's id is its generation and its number within that generation. To commit a save is
// to list it, as a [Row]. To abandon one is to record that it will never commit. The floor
// is the highest id up to which every save has committed or been abandoned. A save at or
// below the floor is settled, and one that may yet commit is pending.
//
// # Where to read
//
// protocol.go has every change that can be made to a catalog, as methods that do no I/O.
// [Update] applies them to the stored catalog by compare-and-swap. [Load], [LoadForWrite]
// and [Follower] read it. stray.go finds one that a file tool has copied in, and adopt.go chooses
// among several. codec.go turns it into bytes, and newer.go and merge.go keep what a later version
// of Cairn has put in it.
package catalog
