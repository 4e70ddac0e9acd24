package service

import (
	"github.com/rotatord/rotatord/internal/service/driver"
	"github.com/rotatord/rotatord/internal/service/etcd"
	"github.com/rotatord/rotatord/internal/service/kafka"
	"github.com/rotatord/rotatord/internal/service/mongodb"
	"github.com/rotatord/rotatord/internal/service/opensearch"
	"github.com/rotatord/rotatord/internal/service/patroni"
)

// drivers has one entry for each of config.UsualPorts.
var drivers = map[string]func(driver.Access) driver.Driver{
	"etcd":          opener(etcd.New),
	"patroni":       opener(patroni.New),
	"mongodb":       opener(mongodb.New),
	"opensearch":    opener(opensearch.New),
	"elasticsearch": opener(opensearch.New),
	"kafka":         opener(kafka.New),
}

func opener[D driver.Driver](open func(driver.Access) D) func(driver.Access) driver.Driver {
	return func(access driver.Access) driver.Driver { return open(access) }
}
