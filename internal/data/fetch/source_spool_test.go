package fetch

import "testing"

func TestASpooledShardCostsNoRequest(t *testing.T) {
	x := newFixture(t)
	x.writeToSpool(x.weights)
	x.must(x.load(x.open(1)))
	if n := x.requests.Load(); n > 0 {
		t.Errorf("the stored shard was read %d times", n)
	}
}

func TestAnotherLaunchsShardOfTheSameIDIsPassedOver(t *testing.T) {
	x := newFixture(t)
	x.writeToSpool(noise(2))
	x.must(x.load(x.open(1)))
	x.wantDownloaded(chunkCount)

	x.writeToSpool(x.weights)
	x.must(x.load(x.open(1)))
	x.wantDownloaded(chunkCount)
	x.wantWarnings(0)
}

func TestTheStoreTakesOverAtABadChunkOfTheSpool(t *testing.T) {
	x := newFixture(t)
	x.writeToSpool(x.weights)
	x.corruptDisk(1)
	x.must(x.load(x.open(1)))
	x.wantDownloaded(chunkCount - 1)
	x.wantWarnings(1)
}

func TestABadSpoolFileIsReportedOnce(t *testing.T) {
	x := newFixture(t)
	x.writeToSpool(x.weights)
	x.corruptDisk(allChunks...)
	r, err := x.open(1).openShard(t.Context(), 0, cacheIfPresent)
	x.must(err)
	defer r.close()
	for _, chunk := range allChunks {
		x.must(r.read(t.Context(), []int{chunk}, bufferSink(make([]byte, chunkSize), r.index.Chunks, []int{chunk})))
	}
	x.wantDownloaded(chunkCount)
	x.wantWarnings(1)
}

func TestASpoolFileWithoutAFooterIsNotUsed(t *testing.T) {
	x := newFixture(t)
	x.writeToSpool(x.weights)
	x.must(x.disk.WriteFile(x.disk.Files()[0], x.weights))
	x.must(x.load(x.open(1)))
	x.wantDownloaded(chunkCount)
	x.wantWarnings(1)
}
