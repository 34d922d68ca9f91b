# Find a prompt that tells happy guests from unhappy ones. A model wrote and labelled the reviews.
#
#   ulmus run prompts --config examples/reviews.yaml

examples: reviews.csv
template: "{instruction}\n\nReview: {review}\nMood: {mood}"
answer: mood
prompt: Say how the customer feels.
sample: 20
classifier: none
budget: 60
