package main

import "context"

func benchBoot(ctx context.Context, o options) (int, error) { return 0, nil }
