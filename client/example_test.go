package client_test

import (
	"context"
	"fmt"
	"log"

	"github.com/deployer-hpc/deployer/client"
)

func ExampleClient_Changes() {
	for change, err := range client.New("/run/deployer/deployer.sock").Changes(context.Background()) {
		if err != nil {
			log.Fatal(err)
		}
		for _, node := range change.Nodes {
			fmt.Println(node.Name, node.State)
		}
	}
}
