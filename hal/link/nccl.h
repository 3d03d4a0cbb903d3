/* The part of NCCL's interface that links use, so that weir builds without nccl.h. */
#ifndef WEIR_LINK_NCCL_H
#define WEIR_LINK_NCCL_H

enum {
    WR_NCCL_BYTE = 1,       /* ncclUint8 */
    WR_NCCL_IN_PROGRESS = 7 /* ncclInProgress */
};

/* Calls X(name, result, parameters...) for each function, given the names of NCCL's types. */
#define WR_NCCL_FUNCTIONS(X, communicator, stream, id, result, type)                               \
    X(ncclGetUniqueId, result, __typeof__(id) *)                                                   \
    X(ncclCommInitRank, result, __typeof__(communicator) *, int ranks, id, int rank)               \
    X(ncclCommDestroy, result, communicator)                                                       \
    X(ncclCommAbort, result, communicator)                                                         \
    X(ncclCommCount, result, communicator, int *)                                                  \
    X(ncclCommCuDevice, result, communicator, int *)                                               \
    X(ncclCommUserRank, result, communicator, int *)                                               \
    X(ncclCommGetAsyncError, result, communicator, __typeof__(result) *)                           \
    X(ncclGetErrorString, const char *, result)                                                    \
    X(ncclGetLastError, const char *, communicator)                                                \
    X(ncclGroupStart, result, void)                                                                \
    X(ncclGroupEnd, result, void)                                                                  \
    X(ncclSend, result, const void *, size_t, type, int peer, communicator, stream)                \
    X(ncclRecv, result, void *, size_t, type, int peer, communicator, stream)

#define WR_NCCL_MEMBER(name, result, ...) result (*name)(__VA_ARGS__);

#endif
