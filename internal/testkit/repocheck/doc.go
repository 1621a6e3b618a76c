// Package repocheck has the tests of the repository as a whole: the exported
// API, the direction of imports, and the code and links in the manual.
package repocheck
