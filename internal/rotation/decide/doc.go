// Package decide holds all of a rotation's policy, as pure functions. It has no
// context, no port and no clock: values go in, and a value comes out.
//
// Admit says what a request opens, Next says what to do now, and Advance says
// what a step's facts make of the state. Only Advance changes the record.
package decide
