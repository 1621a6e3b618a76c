// Package repocheck has the tests of the repository as a whole. They check that the
// exported API only grows (api.txt records it), that imports follow the layers, that
// the code compiles for other platforms, that no header of an if or a switch changes
// state, and that the manual's program and links work.
package repocheck
