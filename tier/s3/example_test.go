package s3_test

import (
	"context"
	"fmt"
	"log"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/credentials"

	"github.com/cairnckpt/cairn/tier/s3"
)

// Without a Config, the credentials and the endpoint come from the AWS_* variables or a profile.
func ExampleOpen() {
	store, err := s3.Open(context.Background(), "s3://ckpt/llama", s3.Options{Config: &aws.Config{
		BaseEndpoint: aws.String("https://minio.example:9000"),
		Credentials:  credentials.NewStaticCredentialsProvider("KEY_ID", "SECRET", ""),
	}})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(store)
	// Output: s3://ckpt/llama?endpoint=https://minio.example:9000
}
