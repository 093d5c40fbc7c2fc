apiVersion: v2
name: hello
description: A small web server, for trying Moorage out
version: 1.0.0
