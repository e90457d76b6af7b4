/* SPDX-License-Identifier: MIT */
/* An intrusive doubly linked list. A zeroed list is empty. */
#ifndef UTIL_LINKED_LIST_H
#define UTIL_LINKED_LIST_H

#include <stddef.h>

struct list_node {
	struct list_node *previous, *next;
};

struct linked_list {
	struct list_node *first, *last;
};

static inline void *get_container(struct list_node *node, size_t offset)
{
	return node ? (char *)node - offset : NULL;
}

/* Returns the `type` whose `member` is `node`, or NULL if `node` is NULL. */
#define LIST_ITEM(node, type, member) ((type *)get_container(node, offsetof(type, member)))

/* The loop's body may remove `item`, but no other element. */
/* NOLINTBEGIN(bugprone-macro-parentheses): `type` starts a declaration */
#define FOR_EACH_ITEM(type, item, list, member)                                         \
	for (type * (item) = LIST_ITEM((list)->first, type, member), *next_##item;      \
	     (item) && (next_##item = LIST_ITEM((item)->member.next, type, member), 1); \
	     (item) = next_##item)
/* NOLINTEND(bugprone-macro-parentheses) */

/* Inserts `node` after `previous`, or at the head if `previous` is NULL. */
static inline void insert_node(struct linked_list *list, struct list_node *previous,
			       struct list_node *node)
{
	struct list_node **forward = previous ? &previous->next : &list->first;

	*node = (struct list_node){ .previous = previous, .next = *forward };
	*(node->next ? &node->next->previous : &list->last) = node;
	*forward = node;
}

static inline void prepend_node(struct linked_list *list, struct list_node *node)
{
	insert_node(list, NULL, node);
}

static inline void append_node(struct linked_list *list, struct list_node *node)
{
	insert_node(list, list->last, node);
}

static inline void remove_node(struct linked_list *list, const struct list_node *node)
{
	*(node->previous ? &node->previous->next : &list->first) = node->next;
	*(node->next ? &node->next->previous : &list->last) = node->previous;
}

#endif
