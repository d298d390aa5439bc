package main

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"compress/gzip"
	"errors"
	"io/fs"
	"strings"
	"time"
)

// file is an entry of an archive. A name that ends in a slash is a folder's.
type file struct {
	name    string
	mode    fs.FileMode
	content []byte
}

// The archives record no owner, and one time, so that nothing in them depends on the machine.

func tarOf(modified time.Time, files ...file) ([]byte, error) {
	var archive bytes.Buffer
	w := tar.NewWriter(&archive)
	for _, f := range files {
		header := &tar.Header{Typeflag: tar.TypeReg, Name: f.name, Mode: int64(f.mode), Size: int64(len(f.content)), ModTime: modified}
		if strings.HasSuffix(f.name, "/") {
			header.Typeflag = tar.TypeDir
		}
		if err := w.WriteHeader(header); err != nil {
			return nil, err
		}
		if _, err := w.Write(f.content); err != nil {
			return nil, err
		}
	}
	err := w.Close()
	return archive.Bytes(), err
}

func tarGzipOf(modified time.Time, files ...file) ([]byte, error) {
	plain, err := tarOf(modified, files...)
	if err != nil {
		return nil, err
	}
	var archive bytes.Buffer
	w := gzip.NewWriter(&archive)
	_, err = w.Write(plain)
	err = errors.Join(err, w.Close())
	return archive.Bytes(), err
}

func zipOf(modified time.Time, files ...file) ([]byte, error) {
	var archive bytes.Buffer
	w := zip.NewWriter(&archive)
	for _, f := range files {
		header := &zip.FileHeader{Name: f.name, Method: zip.Deflate, Modified: modified}
		header.SetMode(f.mode)
		entry, err := w.CreateHeader(header)
		if err != nil {
			return nil, err
		}
		if _, err := entry.Write(f.content); err != nil {
			return nil, err
		}
	}
	err := w.Close()
	return archive.Bytes(), err
}
