/* SPDX-License-Identifier: MIT */
/* Starts the tracer's handlers, one at a time for each address space. */
#include "tracer.h"

#include "../memory/address_space.h"

#include <pthread.h>

TAILQ_HEAD(job_list, tracer_job);

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER; /* guards `jobs` */
static struct job_list jobs = TAILQ_HEAD_INITIALIZER(jobs);

void tracer_post_job(struct tracer_job *job)
{
	pthread_mutex_lock(&lock);
	TAILQ_INSERT_TAIL(&jobs, job, link);
	pthread_mutex_unlock(&lock);
	if (!is_tracer_thread())
		wake_event_loop();
}

void tracer_cancel_job(struct tracer_job *job)
{
	pthread_mutex_lock(&lock);
	TAILQ_REMOVE(&jobs, job, link);
	pthread_mutex_unlock(&lock);
}

void tracer_run_job(struct task *task, void (*run)(void *argument), void *argument)
{
	sem_t done;
	struct tracer_job job = { .task = task, .run = run, .argument = argument, .done = &done };

	sem_init(&done, 0, 0);
	prepare_to_block();
	tracer_post_job(&job);
	/* NOLINTNEXTLINE(clang-analyzer-core.StackAddressEscape): the tracer unlinks it first. */
	while (sem_wait(&done) != 0)
		continue;
}

/* The job may be posted again, and its task released, before `run` returns. */
static void run_job(void *argument)
{
	const struct tracer_job job = *(struct tracer_job *)argument;
	struct task *task = job.task;

	if (task) {
		task->references++;
		task->space->has_handler = true;
	}
	job.run(job.argument);
	if (task) {
		task->space->has_handler = false;
		task_put(task);
	}
	if (job.done)
		sem_post(job.done);
}

bool tracer_start_next_job(void)
{
	struct tracer_job *job;

	pthread_mutex_lock(&lock);
	TAILQ_FOREACH(job, &jobs, link) {
		if (!job->task || (!job->task->space->has_handler && coroutine_reserve())) {
			TAILQ_REMOVE(&jobs, job, link);
			break;
		}
	}
	pthread_mutex_unlock(&lock);
	if (job && job->task)
		coroutine_start(run_job, job);
	else if (job)
		run_job(job);
	return job != NULL;
}
