// A stand-in for libnccl that sums over MPI, for the "GPUs" of driver.cpp. See docs/gpu.md.

#define OMPI_SKIP_MPICXX
#include <mpi.h>

#include <cstring>
#include <numeric>

// The numbers of nccl.h.
enum { SUCCESS = 0, INVALID_ARGUMENT = 4, SUM = 0, FLOAT32 = 7 };

struct UniqueId {
    unsigned char bytes[128];
};

extern "C" {

int cuStreamSynchronize(void* stream);

const char* ncclGetErrorString(int) { return "invalid argument"; }

int ncclGetUniqueId(UniqueId* id) { return std::iota(id->bytes, id->bytes + 128, 100), SUCCESS; }

int ncclCommInitRank(int** communicator, int count, UniqueId id, int rank) {
    UniqueId expected;
    ncclGetUniqueId(&expected);
    int real_rank = 0, real_count = 1;
    if (count > 1) MPI_Comm_rank(MPI_COMM_WORLD, &real_rank), MPI_Comm_size(MPI_COMM_WORLD, &real_count);
    if (memcmp(&id, &expected, sizeof id) || rank != real_rank || count != real_count) return INVALID_ARGUMENT;
    return *communicator = new int(count), SUCCESS;
}

int ncclAllReduce(const void* from, void* to, size_t len, int type, int op, int* count, void* stream) {
    if (from != to || type != FLOAT32 || op != SUM || !stream) return INVALID_ARGUMENT;
    if (cuStreamSynchronize(stream) != SUCCESS) return INVALID_ARGUMENT;
    return *count == 1 ? SUCCESS : MPI_Allreduce(MPI_IN_PLACE, to, len, MPI_FLOAT, MPI_SUM, MPI_COMM_WORLD);
}
}
