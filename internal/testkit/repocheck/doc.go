// Package repocheck has the tests of the repository as a whole. They check that the
// exported API only grows (api.txt records it), that imports follow the layers, that
// the code compiles for other platforms, and that the manual's program and links work.
package repocheck
