package service

import (
	"github.com/rotatord/rotatord/internal/service/driver"
)

// drivers has one entry for each of config.UsualPorts.
var drivers = map[string]func(driver.Access) driver.Driver{}
