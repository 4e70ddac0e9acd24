package config

import "time"

// Service is the software that a fleet runs, and how to reach it.
type Service struct {
	Kind    string
	Port    int
	TLS     *TLS // nil: plain text
	Timeout time.Duration
	// Credentials are Username with PasswordFile, or TokenFile, or none.
	Username, PasswordFile, TokenFile string
}

// UsualPorts has every kind of service.
var UsualPorts = map[string]int{
	"etcd":          2379,
	"patroni":       8008,
	"mongodb":       27017,
	"opensearch":    9200,
	"elasticsearch": 9200,
	"kafka":         9092,
}
