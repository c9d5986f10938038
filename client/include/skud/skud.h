/* skud for C, and for any language that can call it.
 *
 * Calls return 0, or a gRPC status code with the message in skud_last_error(). All are thread-safe.
 */
#pragma once

#include <stddef.h> /* NOLINT(modernize-deprecated-headers) */

#include "skud/export.h"

#ifdef __cplusplus
extern "C" {
#endif

/* NOLINTBEGIN(modernize-use-using, readability-identifier-naming) */
typedef struct skud_client_s skud_client_t;
typedef struct skud_plan_s skud_plan_t;
typedef struct skud_constant_s skud_constant_t;
typedef struct skud_sequence_s skud_sequence_t;

/* A null address means $SKUD_ADDRESS, or else this user's private socket. */
SKUD_API int skud_connect(const char* address, skud_client_t** client);

/* The same. It, and each later call, waits this long for a daemon that is starting, not two
 * seconds. */
SKUD_API int skud_connect_within(const char* address, int milliseconds, skud_client_t** client);

/* Its plans stay valid. */
SKUD_API void skud_disconnect(skud_client_t* client);

/* For the calling thread's current GPU. Waits for tuning unless the problem's on_miss says
 * otherwise, and loads what launching needs. A process with no GPU gets what skud_plan_cpu gives.
 */
SKUD_API int skud_plan(skud_client_t* client, const char* problem, skud_plan_t** plan);

/* The same for the CPU, whether or not there is a GPU. Its kernels are native code, so the daemon
 * must be on a Unix socket, and be run by this user, by root or by $SKUD_TRUSTED_USER.
 *
 * It will run on at most `threads`. 0 means those of PyTorch or OpenMP if this process has loaded
 * one, and else as many as the affinity mask and the cgroup quota allow. */
SKUD_API int skud_plan_cpu(skud_client_t* client, const char* problem, int threads,
                           skud_plan_t** plan);

/* The count of threads that 0 means, on this thread. */
SKUD_API int skud_cpu_threads(void);

/* This thread's limit in PyTorch or OpenMP, or 0 if no plan has found one. It is quick, and a
 * change in it calls for asking skud_cpu_threads again. */
SKUD_API int skud_cpu_thread_limit(void);

/* For a framework, which knows where its tensors lie and has an allocator. `gpu` is an ordinal of
 * this process, whose primary context is used, or -1 for the CPU. The plan has no workspace of its
 * own, so a launch that needs one must be given it. */
SKUD_API int skud_plan_on(skud_client_t* client, const char* problem, int gpu, int timeout_ms,
                          skud_plan_t** plan);

/* The same for `count` problems, in one round trip. Where it leaves a plan null, skud_plan_on tells
 * why, or gets one. */
SKUD_API int skud_plans_on(skud_client_t* client, const char* const* problems, size_t count,
                           int gpu, int timeout_ms, skud_plan_t** plans);

/* 0 if it is a default or provisional, so that a later request may get a better one. */
SKUD_API int skud_plan_is_settled(const skud_plan_t* plan);

/* Calls any method of skud.v1.Skud that takes one request, such as "Explain". The request and each
 * message of the answer are in protobuf's JSON mapping. A message is valid until `receive` returns,
 * which it does with 0 to go on, or anything else to cancel the call. */
SKUD_API int skud_call(skud_client_t* client, const char* method, const char* request,
                       int timeout_ms, int (*receive)(const char* response, void* context),
                       void* context);

/* Tunes a function that runs in this process, over the Autotune stream of skud.v1.Skud, in
 * protobuf's JSON mapping. `reply` gets each response. It returns the next request, which must stay
 * valid until it is called again, or null after the last. */
SKUD_API int skud_autotune(skud_client_t* client, const char* request,
                           const char* (*reply)(const char* response, void* context),
                           void* context);

/* Adds the op of a TOML file, in place of any of that name. Only the daemon's own user or root may,
 * over a Unix socket. Unless `name` is null it is set to the op's name, which is valid until this
 * thread defines another. This process goes on getting that op, even if another defines the name.
 */
SKUD_API int skud_define(skud_client_t* client, const char* toml_path, const char** name);

/* Valid until the plan is freed. */
SKUD_API const char* skud_plan_json(const skud_plan_t* plan);
SKUD_API size_t skud_plan_workspace_bytes(const skud_plan_t* plan);
SKUD_API void skud_plan_free(skud_plan_t* plan);

/* In this process, on the caller's stream: no RPC, allocation or synchronisation, so it can be
 * captured in a CUDA graph. A plan for the CPU takes host pointers, ignores `stream`, and is done
 * when the call returns.
 *
 * `pointers` holds each operand's first element, then each new output's. Storage is taken to start
 * on a 16-byte boundary, so OFFSET states an operand's alignment. A pointer that is null, aligned
 * otherwise, or written while its span meets another's is an error, and nothing is launched.
 *
 * An index that is out of range is error 11: of this call on the CPU, and on a GPU of the first
 * launch there after the kernel has run. The call that gives the error launches nothing.
 *
 * One more pointer may give the workspace, on a 256-byte boundary. Without it a plan that needs
 * workspace uses its own. On the CPU such launches take turns. On a GPU each stream has one, which
 * for all but the first is allocated by its first launch. */
SKUD_API int skud_launch(const skud_plan_t* plan, void* const* pointers, size_t count,
                         void* stream);

/* Copies a tensor whose values will never change, such as a weight. `operand` is as in a problem,
 * and `gpu` as for skud_plan_on. skud/constant.h has the details. */
SKUD_API int skud_constant(const char* operand, const void* first, int gpu,
                           skud_constant_t** constant);
/* Writes its values to a tensor that lies as the original did. */
SKUD_API int skud_constant_read(const skud_constant_t* constant, void* first);
/* Of all its forms, just now. */
SKUD_API size_t skud_constant_bytes(const skud_constant_t* constant);
/* Plans that it is bound to stay valid. */
SKUD_API void skud_constant_free(skud_constant_t* constant);

/* A new plan over these constants, one for each operand that the problem's const= names, in the
 * operands' order. They are prepared now, once. A launch does not look at their pointers. */
SKUD_API int skud_bind(const skud_plan_t* plan, const skud_constant_t* const* constants,
                       size_t count, skud_plan_t** bound);

/* Where a tensor's first element lies. Blocks from 0 are a launch's pointers, and later ones are
 * temporaries. */
typedef struct {
  int block;
  ptrdiff_t offset_bytes;
} skud_place_t;

typedef struct {
  const skud_plan_t* plan;
  const skud_place_t* tensors; /* For each of the plan's. */
  size_t count;
} skud_step_t;

/* Plans of one device that run one after another, by one call, over one arena. It does not need the
 * steps or their plans afterwards. skud/sequence.h has the details. */
SKUD_API int skud_sequence(int arguments, const skud_step_t* steps, size_t count,
                           skud_sequence_t** sequence);
SKUD_API size_t skud_sequence_workspace_bytes(const skud_sequence_t* sequence);
/* As skud_launch, with a pointer for each argument and perhaps one for the arena. */
SKUD_API int skud_sequence_launch(const skud_sequence_t* sequence, void* const* pointers,
                                  size_t count, void* stream);
/* The same for a profiler. It launches the steps one by one, and calls `before` ahead of each. */
SKUD_API int skud_sequence_launch_in_steps(const skud_sequence_t* sequence, void* const* pointers,
                                           size_t count, void* stream,
                                           void (*before)(size_t step, void* context),
                                           void* context);
SKUD_API void skud_sequence_free(skud_sequence_t* sequence);

/* For a framework that lends out neither its allocator nor its stream. `gpu` is as for
 * skud_plan_on. skud_gpu_wait returns when all that is queued on the stream is done. */
SKUD_API int skud_gpu_allocate(int gpu, size_t bytes, void** memory);
SKUD_API void skud_gpu_free(int gpu, void* memory);
SKUD_API int skud_gpu_wait(int gpu, void* stream);

/* Of this thread's last call that failed. Valid until its next. */
SKUD_API const char* skud_last_error(void);
/* NOLINTEND(modernize-use-using, readability-identifier-naming) */

#ifdef __cplusplus
}
#endif
