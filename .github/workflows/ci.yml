name: CI

on:
  push:
    branches: [main]
    tags: ["v[0-9]*"]
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: ${{ github.event_name == 'pull_request' }}

env:
  NEXTFLOW: latest-stable # the tests install 24.10 and 25.04 themselves

jobs:
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6 # reads .python-version
      - uses: nf-core/setup-nextflow@v3
        with:
          version: ${{ env.NEXTFLOW }}
      - uses: actions/setup-java@v5
        with:
          distribution: temurin
          java-version: 25
      - uses: nf-core/setup-nf-test@v2
        with:
          version: 0.9.5
      - run: .ci/run

  image:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - uses: nf-core/setup-nextflow@v3
        with:
          version: ${{ env.NEXTFLOW }}
      - name: Build
        run: >-
          docker build --file containers/Dockerfile --tag isoweave:ci
          --label "org.opencontainers.image.source=$GITHUB_SERVER_URL/$GITHUB_REPOSITORY"
          --label "org.opencontainers.image.revision=$GITHUB_SHA" .
      - name: Run the pipeline in it
        run: nextflow run . -profile test,docker --container isoweave:ci
      - if: github.event_name == 'push'
        run: docker save --output image.tar isoweave:ci
      - if: github.event_name == 'push'
        uses: actions/upload-artifact@v4
        with:
          name: image
          path: image.tar
          retention-days: 1

  # The only job that may write. It runs none of the repository's code, and pushes the image that was tested.
  publish:
    if: github.event_name == 'push'
    needs: [test, image]
    runs-on: ubuntu-24.04
    timeout-minutes: 20
    permissions:
      packages: write
    steps:
      - uses: actions/download-artifact@v4
        with:
          name: image
      - name: Push as main, or as the tag's version
        env:
          TOKEN: ${{ github.token }}
        run: |
          image="ghcr.io/${GITHUB_REPOSITORY,,}:${GITHUB_REF_NAME#v}"
          docker load --input image.tar
          docker tag isoweave:ci "$image"
          docker login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<< "$TOKEN"
          docker push "$image"
