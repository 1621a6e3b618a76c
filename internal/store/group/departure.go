package group

// DeparturesDir is the [Board] on which a rank that closes says how far it had come, so that
// the other ranks do not wait for what it will never do.
const DeparturesDir = "left"
